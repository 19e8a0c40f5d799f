"""JAX's settings, which must precede its first use."""

import jax

from steelyard._core.threads import get_thread_count

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", get_thread_count())
