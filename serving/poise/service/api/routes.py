"""Every route of the service, and the handlers too small for a file of their own."""

from importlib import resources
from pathlib import PurePath

from poise.errors import RequestError
from poise.policy.spaces import Json
from poise.service.answering import Route
from poise.service.api import inference, openapi
from poise.service.api.act import act
from poise.service.api.reward import reward
from poise.service.core import Service
from poise.service.messages import Reply, Request, json_reply
from poise.service.monitoring.exposition import Exposition
from poise.service.policies.lineup import Lineup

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
    lineup = service.registry.lineup(request.args)
    return json_reply(lineup.face.description | _standing(service, lineup))


def list_policies(service: Service, request: Request) -> Reply:
    registry = service.registry
    lineups = registry.lineups()
    listed = [
        {key: lineup.face.description[key] for key in ("name", "version", "env")}
        | _standing(service, lineup)
        for _, lineup in sorted(lineups.items())
    ]
    default = registry.default if registry.default in lineups else None
    return json_reply({"policies": listed, "default": default, "refused": sorted(registry.refused)})


def _standing(service: Service, lineup: Lineup) -> Json:
    """Who decides real requests, which can change while a version stays."""
    return {
        "explore": service.options.explore,
        "trial": lineup.trial(service.options.candidate_share),
        "needs_default_action": lineup.incumbent is None,
    }


def health(service: Service, request: Request) -> Reply:
    return json_reply({"live": True})


def ready(service: Service, request: Request) -> Reply:
    """Nothing listens before the policies are loaded; but a folder's may all be removed."""
    is_ready = bool(service.registry.served)
    reply = json_reply({"ready": is_ready})
    reply.status = 200 if is_ready else 503
    return reply


def metrics(service: Service, request: Request) -> Reply:
    service.accounts.metrics.show_recent(service.registry)
    text = Exposition(service.accounts.metrics.tally, service.registry).render()
    return Reply(text, 200, "text/plain; version=0.0.4; charset=utf-8")


def specification(service: Service, request: Request) -> Reply:
    return json_reply(openapi.document(service))


def page(service: Service, request: Request) -> Reply:
    """Its files say nothing of any policy, so they need no key: the page asks for it."""
    if (name := request.args.get("file", "index.html")) not in _PAGE:
        raise RequestError("the page has no such file", "not_found")
    body = _PAGE[name].read_bytes()
    if name == "index.html" and service.access.needs_key:
        body = body.replace(b"<body>", b"<body data-guarded>")
    return Reply(body, 200, f"{_TYPES[PurePath(name).suffix]}; charset=utf-8", _PAGE_HEADERS)


def _model(tail: str = "") -> tuple[str, ...]:
    return f"/v2/models/<policy>{tail}", f"/v2/models/<policy>/versions/<version>{tail}"


_PROBE = {"quick": True, "public": True, "probe": True}
ACT = Route("act", "POST", ("/act", "/policies/<policy>/act"), act, quick=True)
STREAM = Route("stream", "GET", ("/stream", "/policies/<policy>/stream"), act, quick=True)
ROUTES = (
    ACT,
    Route("reward", "POST", ("/reward", "/policies/<policy>/reward"), reward, quick=True),
    Route("policy", "GET", ("/policy", "/policies/<policy>"), describe),
    Route("policies", "GET", ("/policies",), list_policies),
    Route("health", "GET", ("/health", "/v2/health/live"), health, **_PROBE),
    Route("ready", "GET", ("/ready", "/v2/health/ready"), ready, **_PROBE),
    Route("metrics", "GET", ("/metrics",), metrics),
    Route("openapi", "GET", ("/openapi.json",), specification),
    Route("page", "GET", ("/", "/page/<file>"), page, public=True),
    Route("v2", "GET", ("/v2",), inference.server),
    Route("v2_model", "GET", _model(), inference.model),
    Route("v2_model_ready", "GET", _model("/ready"), inference.model_ready, quick=True),
    Route("v2_infer", "POST", _model("/infer"), inference.infer, quick=True),
)
