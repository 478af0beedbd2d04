"""When two spellings are the same name."""

import unicodedata


def name_key(text: str) -> str:
    """What two spellings of a name share: case, spacing, Unicode form, single quotes and `# ` do not count."""
    return tidy(text).removeprefix("# ").strip("'").casefold()


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())
