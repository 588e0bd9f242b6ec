"""A listener that notes what an adapter tells it."""


class Heard:
    def __init__(self):
        self.said = self.thought = ""
        self.wasted = []
        self.retries = []

    def text(self, delta):
        self.said += delta

    def reasoning(self, delta):
        self.thought += delta

    def discard(self, wasted):
        self.said = self.thought = ""
        self.wasted.append(wasted)

    def retrying(self, reason):
        self.retries.append(reason)
