// The drawing of the cart and the pole, and the hand that drags them.

import { TRACK_END } from "./cartpole.js";
import { clamp } from "./numbers.js";
import { $ } from "./view.js";

const POLE_LENGTH = 1.4; // as it is drawn
const STEEPEST_HOLD = 0.12; // radians; further out, the cart is towed along
const TRACK_MARGIN = 0.1;

const scene = $("scene");
let hand = null; // how far the pole's tip is from the pointer that holds it

export const isHeld = () => hand !== null;

export function draw([x, , angle], hasFailed = false) {
  $("cart").setAttribute("transform", `translate(${x})`);
  $("pole").setAttribute("transform", `rotate(${(angle * 180) / Math.PI})`);
  scene.classList.toggle("failed", hasFailed);
}

export function drawShove(direction) {
  $("arrow").setAttribute("transform", `scale(${direction} 1)`);
  $("arrow").animate({ opacity: [1, 1, 0] }, 600);
}

export function allowDragging(isAllowed) {
  scene.classList.toggle("fixed", !isAllowed);
  if (!isAllowed) hold(null);
}

// `move` is given each state that the hand puts them in.
export function onDrag(stateNow, move) {
  scene.onpointerdown = (event) => {
    if (event.button !== 0 || scene.classList.contains("fixed")) return;
    const [x, , angle] = stateNow();
    hold(x + POLE_LENGTH * Math.sin(angle) - pointerX(event));
    scene.setPointerCapture(event.pointerId);
  };
  scene.onpointermove = (event) => {
    if (!isHeld()) return;
    const tip = pointerX(event) + hand;
    const lean = Math.asin(clamp((tip - stateNow()[0]) / POLE_LENGTH, -1, 1));
    const angle = clamp(lean, -STEEPEST_HOLD, STEEPEST_HOLD);
    const reach = TRACK_END - TRACK_MARGIN;
    move([clamp(tip - POLE_LENGTH * Math.sin(angle), -reach, reach), 0, angle, 0]);
  };
  scene.onpointerup = scene.onpointercancel = () => hold(null);
}

function hold(offset) {
  hand = offset;
  scene.classList.toggle("held", isHeld());
}

const pointerX = ({ clientX, clientY }) => new DOMPoint(clientX, clientY).matrixTransform(scene.getScreenCTM().inverse()).x;
