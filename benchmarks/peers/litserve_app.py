"""LitServe, with its fast queue."""

import sys

import litserve


class Act(litserve.LitAPI):
    def setup(self, device):
        import network

        self.answer = network.answer

    def predict(self, request):
        return self.answer(**request)


if __name__ == "__main__":
    server = litserve.LitServer(Act(api_path="/act"), accelerator="cpu", fast_queue=True)
    server.run("127.0.0.1", sys.argv[1], log_level="warning", generate_client_file=False)
