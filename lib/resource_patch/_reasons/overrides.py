"""What is wrong with an override. Each is printed after the option or key that holds it."""

from . import Code


class Patch(Code):
    """A patch that does not fit the pod template's schema."""

    RETAIN_KEYS = "{field:name} must list every field beside it"
