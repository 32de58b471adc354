"""How a user names a function."""


def is_named(wanted: str, function: str, file: str) -> bool:
    """`wanted` is the end of the function's dotted path, or that after a module or file and a colon.

    A package may stand for any module in it, since that is how its functions are often known.
    """
    module = file.removeprefix("<frozen ").removesuffix(">").removesuffix(".py").removesuffix("/__init__")
    path = f".{module.replace('/', '.')}.{function}"
    ending = "." + wanted.replace(".py:", ":").replace(":", ".").replace("/", ".").lstrip(".")
    ending = ending.replace(".os.path.", ".posixpath.")
    if path.endswith(ending) or path.replace(".<locals>", "").endswith(ending):
        return True
    package = ending.removesuffix(f".{function}")
    return package != ending and f"{package.replace('.', '/')}/" in f"/{module}"
