"""Train rejax's PQN on gymnax's CartPole, and print each seed's (seconds, steps, score) as JSON.

The clock is the CPU's. It leaves out compiling, and stops for a score.
"""

import argparse
import json
import time

import jax
from rejax import PQN
from rejax.evaluate import evaluate

# The values are those of configs/gymnax/cartpole.yaml in keraJLi/rejax.
OWN = {"num_envs": 16, "num_steps": 128, "num_minibatches": 16, "num_epochs": 5}
OWN |= {"max_grad_norm": 10, "total_timesteps": 524_288, "exploration_fraction": 0.5}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("settings", type=json.loads, help="changes, as JSON")
parser.add_argument("seeds", type=int, nargs="+")
parser.add_argument("--goal", type=float, required=True)
parser.add_argument("--every", type=int, required=True, help="steps between scores")
args = parser.parse_args()
pqn = PQN.create(env="CartPole-v1", **OWN | args.settings)
iterate = jax.jit(pqn.train_iteration)
first = pqn.init_state(jax.random.PRNGKey(0))


@jax.jit
def score(state):
    def act(observation, _key):
        return pqn.agent.apply(state.q_ts.params, observation[None]).argmax()

    _, returns = evaluate(act, jax.random.PRNGKey(0), pqn.env, pqn.env_params, 100, 500)
    return returns.mean()


def curve(seed):
    # Each new state is of a new class, for which JAX would compile again.
    leaves = jax.tree.leaves(pqn.init_state(jax.random.PRNGKey(seed)))
    state = jax.tree.unflatten(jax.tree.structure(first), leaves)
    jax.block_until_ready(iterate(iterate(state)))  # compiles
    points, seconds = [], 0.0
    while state.global_step < pqn.total_timesteps and not (points and points[-1][2] >= args.goal):
        started = time.process_time()
        state = jax.block_until_ready(iterate(state))
        seconds += time.process_time() - started
        if state.global_step >= (len(points) + 1) * args.every:
            points.append((seconds, int(state.global_step), float(score(state))))
    return points


print(json.dumps([curve(seed) for seed in args.seeds]))
