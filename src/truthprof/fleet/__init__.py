"""Always-on profiling of many processes: the agent, the stores, and pushing to other servers."""
