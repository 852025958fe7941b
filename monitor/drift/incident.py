"""What the watcher reports."""

from dataclasses import dataclass, replace

from monitor.archive import Tree
from monitor.observation import Observations


@dataclass(frozen=True)
class Incident:
    """Image numbers count observed images from 0."""

    id: str
    onset: int
    detected_at: int
    start_time: float | None
    share: float  # the localiser's running estimate
    key: str | None = None  # if the drift is confined to one
    state: str = "open"  # and then resolved, accepted or superseded
    resolved_at: int | None = None
    timeline: tuple[tuple[int, float], ...] = ()  # an image's number, and the drift score there

    def ended(self, state: str, image: int) -> "Incident":
        return replace(self, state=state, resolved_at=image)


@dataclass(frozen=True, eq=False)
class Window:
    """An incident's latest images, frozen for the explainer."""

    incident: Incident
    observations: Observations
    drifting: int  # how many of them came before the drift ended
    read: Observations | None = None  # the latest drifting images that the lens has read

    def to_tree(self) -> Tree:
        """Return it without its incident."""
        read = None if self.read is None else self.read.to_tree()
        return {"images": self.observations.to_tree(), "drifting": self.drifting, "read": read}

    @classmethod
    def from_tree(cls, incident: Incident, tree: Tree) -> "Window":
        read = tree["read"] and Observations.from_tree(tree["read"])
        return cls(incident, Observations.from_tree(tree["images"]), tree["drifting"], read)
