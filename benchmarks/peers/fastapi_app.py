"""A lean FastAPI service: one async route, pydantic in, orjson out, and no metrics."""

import network
import numpy as np
import orjson
from fastapi import FastAPI, Response
from pydantic import BaseModel

State = list[list[list[int]]] if network.DTYPE is np.uint8 else list[float]
app = FastAPI()


class Body(BaseModel):
    state: State | None = None
    states: list[State] | None = None


@app.post("/act")
async def act(body: Body):
    reply = network.answer(body.state, body.states)
    return Response(orjson.dumps(reply), media_type="application/json")
