"""Ending a long-lived command cleanly."""

import signal
from collections.abc import Callable


def until_stopped(name: str, serve: Callable[[], object]) -> int:
    """Run a long-lived role, which logs to standard error, until Ctrl-C, SIGTERM or SIGHUP."""
    import logging

    stops = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        stops.append(signal.SIGHUP)

    def stop(*_: object) -> None:
        for each in stops:  # a second signal must not break off the goodbyes
            signal.signal(each, signal.SIG_IGN)
        raise KeyboardInterrupt

    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s {name}: %(message)s")
    try:
        for each in stops:
            signal.signal(each, stop)
        serve()
    except KeyboardInterrupt:
        logging.getLogger(__name__).info("%s has stopped", name)
    return 0
