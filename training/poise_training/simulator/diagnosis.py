"""After a poor run: the likeliest cause that its own figures show, and what to try."""

import numpy as np

from poise.environments.episodes import Played
from poise.policy.spaces import Array
from poise.stats import margin
from poise_training.run.history import History
from poise_training.run.result import Baseline, Cause, Result
from poise_training.settings import Fitted

_FEWEST_EPISODES = 10  # to say anything of them
_FEW_UPDATES = 500


class Diagnosis:
    def __init__(
        self, result: Result, played: Played, baseline: Baseline, history: History, settings: Fitted
    ) -> None:
        """`played` holds the episodes of the reported score."""
        self.result = result
        self.baseline = baseline
        self.history = history
        self.settings = settings
        self.mean_return = played.mean
        self.highest_mean = played.mean + margin(played.returns)
        self.length = played.steps / len(played.returns)

    def likeliest(self) -> Cause | None:
        """A run is poor if it misses its goal, is no better than random, or falls apart."""
        if self.result.goal_met:
            return None
        if self.result.beats_random and self.result.goal is None:
            return self._short_horizon() or self._collapse()
        return (
            self._no_updates()
            or self._endless()
            or self._rare_reward()
            or self._divergence()
            or self._noise()
            or self._few_updates()
            or self._short_horizon()
            or self._collapse()
            or self._fatal_exploration()
            or self._still_rising()
            or self._hidden_state()
            or self._no_progress()
            or self._plateau()
        )

    def _no_updates(self) -> Cause | None:
        if self.result.updates:
            return None
        if self.result.steps < self.settings.warmup:
            return Cause(
                "warm-up",
                f"the run ended within its warm-up of {self.settings.warmup:,} steps",
                f"more --steps, or --set warmup={self.result.steps // 10}",
            )
        return Cause("no reward", "no reward was seen, so nothing was learnt", self._explore_more())

    def _endless(self) -> Cause | None:
        if not self.result.cut_short or self.result.beats_random or self.settings.episode_limit:
            return None
        return Cause(
            "endless episodes",
            "its episodes do not end, and scores that are cut short cannot be compared",
            "giving them a length with the wrapper TimeLimit",
        )

    def _rare_reward(self) -> Cause | None:
        returns = self.history.episodes["return"]
        if len(returns) < _FEWEST_EPISODES:
            return None
        usual = np.median(returns)
        alike = int(np.isclose(returns, usual).sum())
        if alike < 0.98 * len(returns):
            return None
        return Cause(
            "rare reward",
            f"{alike:,} of {len(returns):,} training episodes returned {usual:.6g}, "
            "so exploring seldom found anything else, if there is anything",
            self._explore_more(),
        )

    def _divergence(self) -> Cause | None:
        """A truncated episode is valued as if it went on, for about a horizon."""
        episodes, values = self.history.episodes, self.history.learning["mean_q"]
        if not (len(episodes) and len(values)) or self.settings.clip_rewards:
            return None
        largest = np.abs(episodes["return"]).max()
        lasting = np.abs(episodes["return"] / episodes["length"]).max() * self._horizon()
        value = _last_quarter(values).mean()
        if abs(value) <= 3 * max(largest, lasting):
            return None
        return Cause(
            "divergence",
            f"the Q-values grew to {value:.3g}, where no return was beyond ±{largest:.3g}",
            f"{self._slow_down()} --set layer_norm=true --set double=true",
        )

    def _noise(self) -> Cause | None:
        goal, episodes = self.result.goal, self.result.episodes
        if goal is None or self.highest_mean < goal or self.settings.goal_streak:
            return None
        return Cause(
            "noise",
            f"{episodes:,} episodes are too few to tell this score from the goal",
            f"--set final_episodes={4 * episodes}",
        )

    def _collapse(self) -> Cause | None:
        evaluations = self.history.evaluations["return"]
        if not self.result.beats_random or len(evaluations) < 8:
            return None
        late = _last_quarter(evaluations)
        halfway = (self.mean_return + self.baseline.mean) / 2
        if late.max() >= halfway or evaluations.max() < halfway:
            return None
        return Cause(
            "collapse",
            f"learning was unstable: the evaluations fell from {evaluations.max():.6g} "
            f"to {late.mean():.6g}, so the policy is an earlier one",
            self._slow_down(),
        )

    def _few_updates(self) -> Cause | None:
        if (updates := self.result.updates) >= _FEW_UPDATES:
            return None
        every = self.result.steps // (4 * _FEW_UPDATES)
        return Cause(
            "few updates",
            f"the network had only {updates:,} updates",
            f"more --steps, or if steps are costly --set update_every={max(1, every)}",
        )

    def _short_horizon(self) -> Cause | None:
        """Doing worse than chance takes learning: it is after something else than the return."""
        returns = self._late("return")
        if len(returns) < 2:
            return None
        length = self._late("length").mean()
        is_worse = returns.mean() + margin(returns) < self.baseline.mean - self.baseline.margin
        if not is_worse or length < 3 * self._horizon():
            return None
        return Cause(
            "short horizon",
            f"training ended worse than random, with a horizon of {self._horizon():.3g} steps "
            f"in episodes of {length:,.0f}",
            f"--set gamma={1 - 1 / length:.5g} --set n_step={max(8, self.settings.n_step)}",
        )

    def _fatal_exploration(self) -> Cause | None:
        """Copies may explore at different rates, and it is enough that the wariest survive."""
        epsilons = self._late("epsilon")
        if len(epsilons) < _FEWEST_EPISODES or not self.result.beats_random:
            return None
        are_wary = epsilons <= 2 * epsilons.min()
        lengths, returns = self._late("length")[are_wary], self._late("return")[are_wary]
        if lengths.mean() > self.length / 3 or returns.mean() >= self.mean_return:
            return None
        return Cause(
            "fatal exploration",
            f"random actions end training's episodes after {lengths.mean():,.0f} steps, and the "
            f"policy's own last {self.length:,.0f}, so it seldom practises what comes later",
            f"--set epsilon_end={epsilons.min() / 10:.2g}",
        )

    def _still_rising(self) -> Cause | None:
        if not self.result.still_rising:
            return None
        return Cause(
            "budget",
            "the return was still rising when the steps ran out",
            f"--resume --steps {2 * self.settings.steps}",
        )

    def _hidden_state(self) -> Cause | None:
        """Where a state shows all that matters, no random action improves on the best one."""
        returns = self._late("return")
        if len(returns) < _FEWEST_EPISODES or returns.mean() - margin(returns) <= self.highest_mean:
            return None
        return Cause(
            "hidden state",
            f"with some random actions it scores {returns.mean():.6g}, which is more, "
            "as when states that need different actions look alike",
            self._remember_more(),
        )

    def _no_progress(self) -> Cause | None:
        if self.result.beats_random:
            return None
        return Cause(
            "no progress",
            f"{self.result.updates:,} updates brought no clear gain, so the state may not show "
            "what the reward depends on, or chance may drown what actions change",
            f"{self._remember_more()}; or else more --steps",
        )

    def _plateau(self) -> Cause:
        best = self.history.episodes["return"].max(initial=self.highest_mean)
        if self.result.goal is not None and best < self.result.goal:
            return Cause(
                "goal out of reach",
                f"no training episode returned over {best:.6g}, so the goal may be out of reach",
                f"a lower --goal; or if it can be reached, {self._explore_more()}",
            )
        return Cause(
            "plateau",
            "the return levelled off, and the figures do not show why",
            "--seeds 4, to see how much is luck, and then `poise tune`",
        )

    def _explore_more(self) -> str:
        hold = max(100, 4 * (self.settings.explore_hold or 1))
        return f"more --steps, and --set explore_hold={hold}"

    def _slow_down(self) -> str:
        rate, every = self.settings.learning_rate / 4, self.settings.target_every * 4
        return f"--set learning_rate={rate:.2g} --set target_every={every}"

    def _remember_more(self) -> str:
        return f"adding to the state, or --set history={max(4, 2 * self.settings.history)}"

    def _horizon(self) -> float:
        return 1 / max(1 - self.settings.gamma, 1 / self.settings.steps)

    def _late(self, column: str) -> Array:
        """Of the training episodes that ended in the last quarter of the run."""
        episodes = self.history.episodes
        late: Array = episodes[column][episodes["steps"] > 0.75 * self.result.steps]
        return late


def _last_quarter(values: Array) -> Array:
    return values[len(values) * 3 // 4 :]
