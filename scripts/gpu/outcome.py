"""What the log says of one check."""


def told(title: str, is_right: bool, report: object = "") -> bool:
    """A report is printed only where the check fails, since it then looks for its causes."""
    text = f"pass  {title}" if is_right else f"FAIL  {title}\n{report}"
    print(text.strip().replace("\n", "\n      "), flush=True)
    return is_right
