import click


@click.command()
def causal() -> None:
    raise NotImplementedError
