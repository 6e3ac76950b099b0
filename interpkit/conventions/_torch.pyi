from interpkit.conventions._base import Convention

class torch(Convention):
    def __init__(self) -> None: ...
