"""A Kalman filter that tracks a point in a plane. Run as a script, it writes kalman.plan."""

import jax
import jax.numpy as jnp
import numpy as np

import rlxc

# The state is a position and a velocity, and only the position is seen.
MOTION = np.eye(4) + 0.1 * np.eye(4, k=2)
SENSOR = np.eye(2, 4)


def track(seen: jax.Array, noise: jax.Array) -> jax.Array:
    """The state after each of the positions `seen`, whose errors have the variance `noise`."""

    def step(belief: list[jax.Array], position: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        state = MOTION @ belief[0]
        spread = MOTION @ belief[1] @ MOTION.T + 0.01 * jnp.eye(4)
        gain = jnp.linalg.solve(SENSOR @ spread @ SENSOR.T + noise * jnp.eye(2), SENSOR @ spread).T
        state += gain @ (position - SENSOR @ state)
        return [state, spread - gain @ SENSOR @ spread], state

    return jax.lax.scan(step, [jnp.zeros(4), 100 * jnp.eye(4)], seen)[1]


if __name__ == "__main__":
    compiled = rlxc.jit(track, polymorphic_shapes=["steps, 2", None])
    compiled.save("kalman.plan", np.zeros((10, 2), np.float32), 0.25)
