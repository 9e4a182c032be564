"""BentoML, with its access log and metrics off."""

import bentoml
import network


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Act:
    @bentoml.api
    async def act(self, state: list | None = None, states: list | None = None) -> dict:
        return network.answer(state, states)
