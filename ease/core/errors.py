"""The one error that callers are expected to catch."""


class EaseError(Exception):
    """A problem the user can fix. The message is one line naming the cause and the fix."""
