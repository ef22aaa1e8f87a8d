"""The Python interface. Its public names are those that `episode_dsl` exports."""
