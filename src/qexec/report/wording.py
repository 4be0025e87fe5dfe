"""How the report writes numbers and settings."""


def number(value: float) -> str:
    """A measured figure, to four digits or in whole numbers."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def setting_name(name: str) -> str:
    """A keyword as words."""
    return name.replace("_", " ").replace("qpu", "QPU")


def setting_value(value: object) -> str:
    """A chosen value, in full."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.10g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
