import numpy as np
import pytest

import downslope as ds


def test_a_scree_plot_has_a_bar_for_each_share(data, ax):
    model = ds.PCA(2).fit(data[0])
    heights = [bar.get_height() for bar in ds.plot.scree(model, ax=ax).patches]
    np.testing.assert_allclose(heights, model.explained_variance_ratio_)


def test_loadings_show_each_features_entries(data, ax):
    model = ds.PCA(2).fit(data[0])
    cells = ds.plot.loadings(model, ax=ax).collections[0].get_array()
    order = [int(label.get_text()[1:]) for label in ax.get_yticklabels()]
    np.testing.assert_allclose(cells, model.components_.T[order])


@pytest.mark.parametrize("width", [1, 3])
def test_clusters_draw_every_row_in_its_own_series(data, ax, width):
    model = ds.KMeans(3).fit(X := data[0][:, :width])
    lines = ds.plot.clusters(model, X, ax=ax).lines
    assert [len(line.get_xdata()) for line in lines] == np.bincount(model.labels_).tolist()


def test_anomalies_mark_the_limit(data, ax):
    model = ds.AnomalyDetector().fit(data[0])
    assert ds.plot.anomalies(model, data[0], ax=ax).lines[0].get_xdata()[0] == -model.offset_


def test_the_wrong_kind_of_model_is_refused(data):
    with pytest.raises(ds.OptionError, match="fitted PCA"):
        ds.plot.scree(ds.KMeans(2).fit(data[0]))
    with pytest.raises(ds.OptionError, match="needs X"):
        ds.plot.clusters(ds.KMeans(2).fit(data[0]))
