import gymnasium
import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.callbacks import BaseCallback

from corpus import LEAKS, leak, run

SMALL = {"policy_kwargs": {"net_arch": [16]}, "seed": 0}


class Noise(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (512,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)
    steps = 0

    def reset(self, seed=None, options=None):
        return np.zeros(512, np.float32), {}

    def step(self, action):
        self.steps += 1
        return np.random.rand(512).astype(np.float32), 0.0, self.steps % 50 == 0, False, {}


@leak("frames", "held")
def environment_records_frames():
    class Recording(Noise):
        frames = []

        def step(self, action):
            self.frames.append(np.ones((32, 32, 3), np.uint8))  # ALLOC
            return super().step(action)

        def reset(self, seed=None, options=None):
            if not LEAKS:
                self.frames.clear()
            return super().reset()

    sb3.A2C("MlpPolicy", Recording(), **SMALL).learn(1500)


@leak("rollouts", "held")
def callback_keeps_rollouts():
    class Keeper(BaseCallback):
        rollouts = []

        def _on_step(self):
            return True

        def _on_rollout_end(self):
            observations = self.model.rollout_buffer.observations.copy()  # ALLOC
            self.rollouts.append(observations if LEAKS else float(observations.mean()))

    sb3.PPO("MlpPolicy", Noise(), n_steps=64, batch_size=32, n_epochs=4, **SMALL).learn(
        1600, Keeper()
    )


@leak("values", "held")
def replay_buffer_beside_a_log():
    class Logger(BaseCallback):
        values = []

        def _on_step(self):
            if LEAKS:
                self.values.append(np.zeros(256))  # ALLOC
            return True

    sb3.DQN("MlpPolicy", Noise(), buffer_size=100_000, train_freq=16, **SMALL).learn(5000, Logger())


@leak("episodes", "held")
def acting_with_a_trained_policy():
    environment, episodes = Noise(), []
    agent, observation = sb3.PPO("MlpPolicy", environment, **SMALL), environment.reset()[0]
    for _ in range(1200):
        observation = environment.step(agent.predict(observation)[0])[0] + 0  # ALLOC
        episodes.append(observation)
        del episodes[: 0 if LEAKS else -4]


run(globals())
