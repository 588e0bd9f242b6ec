"""A strict scripted model server that speaks Chat Completions, Responses and Messages."""

from tests.support.model.requests import Message, Request
from tests.support.model.server import ScriptedModel
from tests.support.model.steps import Calls, Cut, Fail, Gate, Raw, Say, Tokens, call

__all__ = [
    "Calls",
    "Cut",
    "Fail",
    "Gate",
    "Message",
    "Raw",
    "Request",
    "Say",
    "ScriptedModel",
    "Tokens",
    "call",
]
