from interpkit.conventions._base import Convention

class pillow(Convention):
    def __init__(self, *, version: int = 13) -> None: ...
