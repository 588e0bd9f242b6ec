"""What every run of a workspace works with."""

from msgspec import Struct

from cadre.agent.services import Services
from cadre.checkout.checkout import Checkout
from cadre.delegation.activations import Activations
from cadre.delegation.children import Children
from cadre.delegation.gate import Gate
from cadre.delegation.live import Live
from cadre.tools.search import Search
from cadre.tools.shell import Shell
from cadre.workflows.runs import Runs
from cadre.workflows.saved import Saved


class Parts(Struct, frozen=True):
    services: Services
    live: Live
    activations: Activations
    gate: Gate
    children: Children
    checkout: Checkout
    shell: Shell
    search: Search
    runs: Runs
    saved: Saved
