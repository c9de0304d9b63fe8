"""One module a benchmark."""

from mjx_eval.protocols.humantracker import HUMANTRACKER
from mjx_eval.protocols.protocol import Outcome, Protocol

__all__ = ["HUMANTRACKER", "PROTOCOLS", "Outcome", "Protocol"]

PROTOCOLS = {protocol.name: protocol for protocol in [HUMANTRACKER]}
