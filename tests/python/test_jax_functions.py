"""One-line uses of JAX, each held against JAX itself. A parameter's name says what it is given."""

import importlib
import inspect

import numpy as np
import pytest
from jax_harness import check, jax

from harness import normal

jnp, lax, random, scipy = jax.numpy, jax.lax, jax.random, jax.scipy
odeint = importlib.import_module("jax.experimental.ode").odeint

ARGUMENTS = {
    "v": normal(8),
    "m": normal(6, 4),
    "a": normal(4, 4),
    "spd": normal(4, 4) @ normal(4, 4).T + np.eye(4, dtype=np.float32),
    "images": normal(2, 6, 6, 3),
    "i": np.int32([3, 0, 5, 3, 1, 7, 7, 2]),
    "z": (normal(8) + 1j * normal(8, seed=1)).astype(np.complex64),
    "key": np.uint32([5, 42]),
}
USES = {
    "sort": lambda m: (jnp.sort(m, 0), jnp.argsort(m, descending=True)),
    "median": lambda m: jnp.median(m, 0),
    "cumulative": lambda m: (m.cumsum(0), m.cumprod(1), lax.cummax(m, 0, reverse=True)),
    "argmax": lambda m: (m.argmax(0), m.argmin()),
    "searchsorted": lambda v: jnp.searchsorted(jnp.sort(v), v / 2),
    "bincount": lambda i, v: jnp.bincount(i, v, length=6),
    "unique": lambda i: jnp.unique(i, size=8, fill_value=-1, return_counts=True),
    "nonzero": lambda m: jnp.nonzero(m > 0, size=16),
    "indices out of range": lambda m, i: (m[i], jnp.take(m, i, 0), m.at[i].add(1)),
    "pad": lambda m: jnp.pad(m, ((2, 1), (0, 3)), "reflect"),
    "einsum": lambda images, m: jnp.einsum("bhwc,hk,wk->kcb", images, m, m),
    "convolve": lambda v: jnp.convolve(v, v[:3], "same"),
    "integers": lambda i: (-i // 3, -i % 3, i << 29, jnp.gcd(i, 6), lax.population_count(i)),
    "complex": lambda z: (z / z[::-1], jnp.exp(z), jnp.sqrt(z), jnp.angle(z), jnp.vdot(z, z)),
    "fft2": lambda m: jnp.fft.fft2(m),
    "irfft": lambda z: (jnp.fft.irfft(z), jnp.fft.irfft(z, 9)),
    "solve": lambda a, m: jnp.linalg.solve(a, m.T),
    "inv and slogdet": lambda a: (jnp.linalg.inv(a), jnp.linalg.slogdet(a)),
    "cholesky": lambda spd: jnp.linalg.cholesky(jnp.stack([spd, -spd])),
    "qr": lambda m: jnp.linalg.qr(m),
    "eigvalsh": lambda spd: jnp.linalg.eigvalsh(spd),
    "pinv": lambda m: jnp.linalg.pinv(m),
    "lstsq": lambda m, v: jnp.linalg.lstsq(m, v[:6]),
    "expm": lambda a: scipy.linalg.expm(a),
    "cg": lambda spd, v: scipy.sparse.linalg.cg(spd, v[:4])[0],
    "logsumexp": lambda m: scipy.special.logsumexp(m, 1),
    "special": lambda v: (scipy.special.gammaln(v), scipy.special.erfinv(jnp.tanh(v))),
    "multivariate normal": lambda m, spd: scipy.stats.multivariate_normal.logpdf(m, m[0], spd),
    "map_coordinates": lambda m, a: scipy.ndimage.map_coordinates(m, [a[0] + 2, a[1] + 1], 1),
    "dct": lambda v: scipy.fft.dct(v),
    "normal": lambda key: random.normal(key, (3, 5)),
    "randint": lambda key: random.randint(key, (7,), -3, 1000),
    "permutation": lambda key: random.permutation(key, 10),
    "categorical": lambda key, m: random.categorical(key, m),
    "reverse scan": lambda m: lax.scan(lambda c, x: (c / 2 + x, c), m[0], m, reverse=True),
    "associative_scan": lambda v: lax.associative_scan(jnp.maximum, v),
    "while under vmap": lambda i: jax.vmap(
        lambda n: lax.while_loop(lambda k: k < 9, lambda k: 2 * k + 1, n)
    )(i),
    "switch": lambda i, v: lax.map(lambda n: lax.switch(n, [jnp.sin, jnp.abs, jnp.exp], v), i),
    "dynamic slices": lambda m, i: lax.dynamic_update_slice(
        m, lax.dynamic_slice(m, i[:2], (2, 2)), i[2:4]
    ),
    "top_k": lambda m: lax.top_k(m, 2),
    "transposed convolution": lambda images: lax.conv_transpose(
        images, images[:, :3, :3], (2, 2), "SAME"
    ),
    "gradient of max pooling": jax.grad(
        lambda images: lax.reduce_window(
            images, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"
        ).var()
    ),
    "gradient of a scan": jax.grad(
        lambda a, m: lax.scan(lambda h, x: (jnp.tanh(h @ a + x), None), m[0], m)[0].sum()
    ),
    "hessian": jax.hessian(lambda v: jnp.sum(100 * (v[1:] - v[:-1] ** 2) ** 2 + jnp.sin(v[1:]))),
    "odeint": lambda a, v: odeint(lambda y, t: jnp.tanh(a @ y) - t * y, v[:4], jnp.arange(3.0)),
}


@pytest.mark.parametrize("name", USES)
def test_use(name):
    check(USES[name], *(ARGUMENTS[word] for word in inspect.signature(USES[name]).parameters))
