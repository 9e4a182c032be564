"""Every setting of a training run, with its default and its range."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import orjson
import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from poise.errors import UsageError, did_you_mean
from poise.policy.actions import LEVELS

_UPDATES = 88  # in a run, times the cube root of its steps
_MOST_STEPS_AN_UPDATE = 32


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_not_boolean)]
Whole = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, le=10**12)]
Count = Annotated[Whole, Field(ge=1)]
Positive = Annotated[Number, Field(gt=0)]
Share = Annotated[Number, Field(ge=0, le=1)]


class Settings(BaseModel):
    """A default of None, where it says "fitted", is worked out from the environment."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, validate_default=True
    )

    env: str | None = "CartPole-v1"
    """A Gymnasium id, `module:Id` or `module:function`."""
    env_args: dict[str, Any] = {}
    """Keyword arguments for the environment."""
    wrappers: list[dict[str, Any]] = []
    """Each has a `name`, from `gymnasium.wrappers` or as `module:Class`, and its arguments."""
    use_masks: bool = True
    """Obey the environment's action masks, if it gives any."""
    feature_names: list[str] | None = None
    """A name for each number in a state."""
    action_names: list[str] | None = None
    """A name for each action, lowest first; with several branches, for each choice of each."""
    levels: Annotated[Count, Field(ge=2, le=1025)] = LEVELS
    """Evenly spaced values that each number of a Box action can take."""
    coarse_fraction: Share = 0.15
    """The share of the budget in which a Box takes only its ends and its middle."""
    history: Annotated[Whole, Field(le=1000)] = 0
    """Earlier steps whose states and actions the policy also sees."""
    categories: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """The texts that a part of the state can hold. By default, those seen in random play."""
    may_be_missing: list[str] = []
    """Parts of the state whose numbers can be NaN or None, beyond those seen so in random play."""

    seed: Whole = 0
    """The same seed gives the same policy on the same machine."""
    steps: Count = 150_000
    """The budget, in environment steps."""
    goal: Number | None = None
    """Stop once greedy play on new episodes clearly reaches this mean return."""
    goal_streak: Count | None = None
    """Stop instead once this many training episodes in a row score over the goal."""
    gamma: Share = 0.99
    """What a reward is worth one step earlier."""

    envs: Annotated[Count, Field(le=4096)] | None = None
    """Copies of the environment that are stepped together. With 1, only one ever exists. Fitted."""
    warmup: Whole | None = None
    """Steps before learning starts. Fitted."""
    epsilon_start: Share = 1.0
    """The chance of a random action, at first."""
    epsilon_end: Share | None = None
    """Its floor. By default each copy has its own, from 0.4 down to as little as 0.0005."""
    epsilon_fraction: Share | None = None
    """The share of the budget over which it falls. By default, until 4,000 steps and 50 rewards."""
    epsilon_decay: Share | None = None
    """Multiply it by this after each episode instead."""
    explore_hold: Count | None = None
    """εz-greedy: the most repeats of a random action. By default 100, in a third of the copies."""

    hidden: Annotated[list[Annotated[Count, Field(le=16384)]], Field(min_length=1)] = [128, 128]
    """The widths of the hidden layers. Images get convolutions before them."""
    layer_norm: bool = True
    """Normalise each hidden layer."""
    dueling: bool = True
    """Learn a state's value apart from each action's advantage."""
    ordered_actions: bool = False
    """Expect neighbouring whole-number actions to be worth much the same, as amounts are."""
    quantiles: Annotated[Count, Field(le=256)] = 1
    """QR-DQN: above 1, learn this many quantiles of the return. The policy gives their mean."""
    normalize: bool = True
    """Scale states and rewards by their size during the warm-up."""
    reward_scale: Positive = 0.5
    """Multiply rewards by this as well, for learning only."""
    clip_rewards: bool = False
    """Learn from rewards clipped to ±1. Q-values are then in clipped rewards."""

    batch_size: Annotated[Count, Field(le=65536)] = 256
    """Transitions in an update."""
    update_every: Positive | None = None
    """Environment steps for each update. Fitted: from 1 in a short run up to 32."""
    learning_rate: Annotated[Positive, Field(le=1)] = 2e-3
    """The optimiser's rate, at first."""
    learning_rate_floor: Share = 0.02
    """The share of it that is left at the end of the budget."""
    muon: bool = True
    """Train inner layers up to 256 wide with Muon, not Adam. Fewer updates are then needed."""
    weight_decay: Annotated[Number, Field(ge=0, le=10)] = 0
    """As in AdamW: each update shrinks the weights by this many learning rates."""
    caution: Annotated[Number, Field(ge=0)] = 1
    """With `--data`: multiplies the penalty on actions that the table seldom shows."""
    n_step: Annotated[Count, Field(le=100)] | None = None
    """Sum up to this many rewards before bootstrapping. Fitted: from 2 to 8."""
    cut_returns: bool = True
    """Watkins's cut: end that sum before an action that was not the greedy one."""
    double: bool = False
    """Double DQN: the main network chooses the next action, and the target network values it."""
    huber: bool = False
    """Use the Huber loss, not the squared error."""
    target_every: Count = 20
    """Updates between copies to the target network."""
    tau: Annotated[Share, Field(gt=0)] = 1.0
    """How far each copy moves it. Below 1, the update is soft (Polyak)."""
    action_gap: Annotated[Share, Field(lt=1)] | None = None
    """Advantage learning: worse actions' Q-values fall 1 / (1 - this) times as far. Fitted."""
    averaging: Share = 0.1
    """Polyak averaging: export the weights' mean over this latest share of the updates."""

    replay_size: Annotated[Count, Field(ge=100)] = 150_000
    """Steps that the replay holds."""
    replay_on_disk: bool = False
    """Keep its states in a memory-mapped file in the run's folder."""
    prioritized: bool = False
    """Prioritised replay: sample transitions by their last TD error."""
    priority_alpha: Share = 0.6
    """How much the error counts."""
    priority_beta: Share = 0.4
    """How much of that bias is corrected at first. It rises to 1."""

    eval_every: Count | None = None
    """Steps between evaluations. By default there are 20, or fewer if episodes are long."""
    eval_episodes: Count | None = None
    """Episodes in each. By default, as many as take a tenth of the steps between two."""
    final_episodes: Count | None = None
    """Episodes for the reported score. By default, a tenth of the budget; with a goal, a fifth."""
    confirm_episodes: Count | None = None
    """Episodes that confirm a goal. By default, as many as for the reported score."""
    episode_limit: Count | None = None
    """Every score cuts an episode after this many steps. By default, episodes are whole."""
    best_reward: Number | None = None
    """The most that a step can pay. Confirming a goal then ends once it is out of reach."""

    checkpoint_every: Count | None = None
    """Steps between checkpoints. Fitted."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """`auto`, `cpu` or `cuda`. `auto` takes a GPU, if there is one, for images."""
    threads: Annotated[Count, Field(le=1024)] | None = None
    """Threads for torch. By default 1, or every core for large images."""
    parallel: bool | Literal["auto"] = "auto"
    """Step each copy in its own process. `auto` spreads slow ones over the cores."""
    tensorboard: bool = False
    """Write TensorBoard events to the run's folder."""

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """TOML has no null, so the text "none" stands for it."""
        check_names(values)
        plain = {key: None if v == "none" else v for key, v in _plain(values).items()}
        try:
            settings = cls.model_validate(plain)
        except ValidationError as invalid:
            problems = {error["loc"][0]: _explain(error) for error in invalid.errors()[::-1]}
            raise UsageError("; ".join(reversed(problems.values()))) from None
        if not all(isinstance(wrapper.get("name"), str) for wrapper in settings.wrappers):
            raise UsageError('each of the wrappers needs a name, as in [{name = "TimeLimit", …}]')
        if settings.goal_streak and settings.goal is None:
            return settings.but(goal_streak=None)
        return settings

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def pace(self) -> float:
        """`update_every`. Where steps are scarce, each is learnt from more often."""
        suiting = round(self.steps ** (2 / 3) / _UPDATES)
        return self.update_every or float(min(max(1, suiting), _MOST_STEPS_AN_UPDATE))

    def fitted(self, **suiting: float) -> "Fitted":
        """These values take the place of those that were left open."""
        given = self.model_dump()
        suiting = {"update_every": self.pace(), "n_step": 1, "action_gap": 0} | suiting
        return Fitted.parse(given | {key: suiting[key] for key in suiting if given[key] is None})


class Fitted(Settings):
    """Settings that a run can start with."""

    envs: int
    warmup: int
    update_every: float
    n_step: int
    action_gap: float
    checkpoint_every: int

    @property
    def rounds_per_checkpoint(self) -> int:
        """A round is one step of all the copies."""
        return math.ceil(self.checkpoint_every / self.envs)


# These say where the work is done, not what is learnt.
MACHINE = {"device", "threads", "parallel", "tensorboard"}
# Weights need the values of these that they were trained with.
NETWORK = {
    "hidden",
    "layer_norm",
    "dueling",
    "quantiles",
    "normalize",
    "levels",
    "history",
    "ordered_actions",
    "categories",
    "may_be_missing",
}
# These say what a policy's numbers stand for.
MEANING = {"feature_names", "action_names", "wrappers", "env_args"}
FITTED = ("envs", "warmup", "update_every", "n_step", "action_gap", "checkpoint_every")


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in Settings.model_fields:
            raise UsageError(
                f"there is no setting {name!r}{did_you_mean(name, Settings.model_fields)}"
            )


def to_toml(values: Mapping[str, Any]) -> str:
    return tomli_w.dumps({key: "none" if v is None else v for key, v in values.items()})


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """NumPy's numbers become Python's, so that files can hold them."""
    plain = {}
    for key, value in values.items():
        try:
            plain[key] = orjson.loads(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))
            to_toml({key: plain[key]})
        except TypeError:
            raise UsageError(f"{key} must be plain numbers, text, lists and tables") from None
        if plain[key] is None and value is not None:
            raise UsageError(f"{key} should be a finite number, got {value}")
    return plain


def _explain(error: Any) -> str:
    name = error["loc"][0]
    rule = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return f"{name} {rule[0].lower()}{rule[1:]}, got {error['input']!r}"
