"""Questions on the terminal."""

import sys


def ask_yes_or_no(question: str) -> bool:
    """Ask `question`. Without a terminal, print nothing and return False."""
    if not (sys.stdin and sys.stdin.isatty()):  # it is None when closed, as some schedulers leave it
        return False
    print(f"{question} [yes/no] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
