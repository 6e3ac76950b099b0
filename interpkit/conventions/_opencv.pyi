from interpkit.conventions._base import Convention

class opencv(Convention):
    def __init__(self, *, area_faults: bool = False) -> None: ...
