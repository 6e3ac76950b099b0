"""What can go wrong in secure mode, beyond bad arguments."""


class SecureError(Exception):
    """The base of secure mode's own errors."""


class RangeError(SecureError, ValueError):
    """A value left the range that its job was proven safe for, so there is no result."""


class FormatError(SecureError, ValueError):
    """A file is damaged, of another kind, or from a later version."""


class DisagreementError(SecureError, ValueError):
    """The parties asked for different jobs."""


class PeerError(SecureError, ConnectionError):
    """Another role left, failed or broke the protocol. `role` names it."""

    def __init__(self, role: str, message: str) -> None:
        super().__init__(message)
        self.role = role

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.role, str(self))


class PeerTimeoutError(PeerError, TimeoutError):
    """Another role never came, or fell silent."""
