"""MLServer's runtime for the policy."""

import network
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Act(MLModel):
    async def predict(self, payload):
        values = network.q_values(NumpyCodec.decode_input(payload.inputs[0]))
        results = {"action": values.argmax(1), "q_values": values}
        outputs = [NumpyCodec.encode_output(name, array) for name, array in results.items()]
        return InferenceResponse(model_name=self.name, outputs=outputs)
