// The physics and the rules of Gymnasium's CartPole.

const GRAVITY = 9.8;
const POLE_MASS = 0.1;
const TOTAL_MASS = 1.1;
const HALF_LENGTH = 0.5;
const FORCES = [-10, 10]; // of each action
const TIME_LIMITS = { "CartPole-v0": 200, "CartPole-v1": 500 };

export const SECONDS_PER_STEP = 0.02;
export const TRACK_END = 2.4;

export const start = () => Array.from({ length: 4 }, () => (Math.random() - 0.5) / 10);

export const hasFallen = ([, , angle]) => Math.abs(angle) > Math.PI / 15;

export const hasFailed = (state) => hasFallen(state) || Math.abs(state[0]) > TRACK_END;

// With no action, nothing pushes the cart.
export function step(state, action) {
  const [, speed, angle, spin] = state;
  const sin = Math.sin(angle);
  const cos = Math.cos(angle);
  const lever = POLE_MASS * HALF_LENGTH;
  const push = ((FORCES[action] ?? 0) + lever * spin ** 2 * sin) / TOTAL_MASS;
  const inertia = HALF_LENGTH * (4 / 3 - (POLE_MASS * cos ** 2) / TOTAL_MASS);
  const turning = (GRAVITY * sin - cos * push) / inertia;
  const rates = [speed, push - (lever * turning * cos) / TOTAL_MASS, spin, turning];
  return state.map((value, i) => value + SECONDS_PER_STEP * rates[i]);
}

// The steps in a whole episode; or null, if the policy's environment is not the one above.
export function episodeLimit({ env, settings }) {
  if (!Object.hasOwn(TIME_LIMITS, env?.id)) return null;
  const { max_episode_steps: own = TIME_LIMITS[env.id], ...changes } = env.args;
  if (Object.keys(changes).length || env.wrappers.some(({ name }) => name !== "TimeLimit")) return null;
  const limits = [own, settings.episode_limit, ...env.wrappers.map((wrapper) => wrapper.max_episode_steps)];
  return Math.min(...limits.filter((limit) => limit > 0));
}
