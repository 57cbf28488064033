import numpy as np

from sojourn.optimize.trail import Trail


def followed(path, strengths):
    trail = Trail((1, 1, 2))
    for strength in strengths:
        trail.add(strength, path(strength), -3 * path(strength))
    return trail


def test_a_smooth_path_is_continued_far_better_than_by_a_line():
    def path(strength):
        return np.array([[[np.exp(-strength), 1 / (2 + strength)]]])

    coef, gradient = followed(path, [1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7]).guess(0.65)
    np.testing.assert_allclose(coef, path(0.65), atol=1e-7)  # a line is out by 1e-3
    np.testing.assert_allclose(gradient, -3 * coef)


def test_points_before_a_kink_are_passed_over():
    def path(strength):
        return np.array([[[max(0.8 - strength, 0), 0.0]]])

    np.testing.assert_allclose(followed(path, [1.1, 1.0, 0.9, 0.8, 0.7]).guess(0.6)[0], path(0.6), atol=1e-15)


def test_there_is_no_guess_from_one_point_or_far_from_the_last():
    def path(strength):
        return np.full((1, 1, 2), strength)

    assert followed(path, [1.0]).guess(0.9) is None
    assert followed(path, [1.0, 0.9]).guess(0.5) is None
    assert followed(path, [1.0, 0.9, 0.9]).guess(0.8) is None
