"""Text that would break out of an element, an attribute, a script or a template."""

MARKUP = "'\"></script><img src=x onerror=window.hacked=1>{{7*7}}"
HOSTILE = f"{MARKUP}\u202e\x1b[2J{'W' * 300}"
