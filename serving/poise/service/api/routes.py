"""Every route of the service, and the handlers too small for a file of their own."""

from importlib import resources
from pathlib import PurePath

from poise.errors import RequestError
from poise.policy.spaces import Json
from poise.service.api import inference, openapi
from poise.service.api.act import act
from poise.service.core import Served, Service
from poise.service.messages import Reply, Request, Route, json_reply

_PAGE = {file.name: file for file in (resources.files("poise.service") / "page").iterdir()}
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PAGE_HEADERS = (
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-cache"),
)


def describe(service: Service, request: Request) -> Reply:
    return json_reply(_description(service.find(request)))


def list_policies(service: Service, request: Request) -> Reply:
    default = service.registry.default if service.registry.default in service.served else None
    listed = [
        {"name": name, "version": served.policy.version, "env": served.public.env}
        for name, served in service.served.items()
    ]
    return json_reply({"policies": listed, "default": default})


def health(service: Service, request: Request) -> Reply:
    return json_reply({"live": True})


def ready(service: Service, request: Request) -> Reply:
    """Nothing listens before the policies are loaded; but a folder's may all be removed."""
    reply = json_reply({"ready": bool(service.served)})
    reply.status = 200 if service.served else 503
    return reply


def metrics(service: Service, request: Request) -> Reply:
    service.publish_features()
    return Reply(service.metrics.render(), 200, "text/plain; version=0.0.4; charset=utf-8")


def specification(service: Service, request: Request) -> Reply:
    return json_reply(openapi.document(service))


def page(service: Service, request: Request) -> Reply:
    """Its files say nothing of any policy, so they need no key: the page asks for it."""
    if (name := request.args.get("file", "index.html")) not in _PAGE:
        raise RequestError("the page has no such file", "not_found")
    body = _PAGE[name].read_bytes()
    if name == "index.html" and service.key:
        body = body.replace(b"<body>", b"<body data-guarded>")
    return Reply(body, 200, f"{_TYPES[PurePath(name).suffix]}; charset=utf-8", _PAGE_HEADERS)


def _description(served: Served) -> Json:
    return {"name": served.name, "version": served.policy.version, **vars(served.public)}


def _model(tail: str = "") -> tuple[str, ...]:
    return f"/v2/models/<policy>{tail}", f"/v2/models/<policy>/versions/<version>{tail}"


ACT = Route("act", "POST", ("/act", "/policies/<policy>/act"), act, quick=True)
STREAM = Route("stream", "GET", ("/stream", "/policies/<policy>/stream"), act)
ROUTES = (
    ACT,
    Route("policy", "GET", ("/policy", "/policies/<policy>"), describe),
    Route("policies", "GET", ("/policies",), list_policies),
    Route("health", "GET", ("/health", "/v2/health/live"), health, quick=True, public=True),
    Route("ready", "GET", ("/ready", "/v2/health/ready"), ready, quick=True, public=True),
    Route("metrics", "GET", ("/metrics",), metrics),
    Route("openapi", "GET", ("/openapi.json",), specification),
    Route("page", "GET", ("/", "/page/<file>"), page, public=True),
    Route("v2", "GET", ("/v2",), inference.server),
    Route("v2_model", "GET", _model(), inference.model),
    Route("v2_model_ready", "GET", _model("/ready"), inference.model_ready, quick=True),
    Route("v2_infer", "POST", _model("/infer"), inference.infer, quick=True),
)
