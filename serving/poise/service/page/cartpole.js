// The physics of Gymnasium's CartPole.

const GRAVITY = 9.8, POLE_MASS = 0.1, TOTAL_MASS = 1.1, HALF_LENGTH = 0.5, FORCE = 10;
export const SECONDS_PER_STEP = 0.02;

export const start = () => Array.from({ length: 4 }, () => (Math.random() - 0.5) / 10);

export const hasFallen = ([x, , angle]) => Math.abs(x) > 2.4 || Math.abs(angle) > Math.PI / 15;

export function step(state, action) {
  const [, speed, angle, spin] = state;
  const sin = Math.sin(angle), cos = Math.cos(angle), lever = POLE_MASS * HALF_LENGTH;
  const push = ((action ? FORCE : -FORCE) + lever * spin ** 2 * sin) / TOTAL_MASS;
  const inertia = HALF_LENGTH * (4 / 3 - (POLE_MASS * cos ** 2) / TOTAL_MASS);
  const turning = (GRAVITY * sin - cos * push) / inertia;
  const rates = [speed, push - (lever * turning * cos) / TOTAL_MASS, spin, turning];
  return state.map((value, i) => value + SECONDS_PER_STEP * rates[i]);
}
