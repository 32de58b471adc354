"""How a user names a function."""


def is_named(wanted: str, function: str, file: str) -> bool:
    """`wanted` is the end of the function's dotted path, or that after a module or file and a colon."""
    module = file.removeprefix("<frozen ").removesuffix(">").removesuffix(".py").removesuffix("/__init__")
    path = f".{module.replace('/', '.')}.{function}"
    ending = "." + wanted.replace(".py:", ":").replace(":", ".").replace("/", ".").lstrip(".")
    return path.endswith(ending) or path.replace(".<locals>", "").endswith(ending)
