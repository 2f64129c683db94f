# The public names. `__init__.py` reads this file to import each one on first use.
from .api import Desk as Desk, Run as Run, load as load, train as train, use_plugin as use_plugin
from .data.problem import Problem as Problem
from .data.sources import Arrays as Arrays, DataSet as DataSet, Text as Text
from .data.table import Table as Table
from .engine.builders import (
    build_dense_stack as build_dense_stack,
    by_hand as by_hand,
    hidden_layers as hidden_layers,
)
from .engine.layers.activations import ACTIVATIONS as ACTIVATIONS, Activation as Activation
from .engine.layers.attention import MultiHeadAttention as MultiHeadAttention
from .engine.layers.base import Init as Init, Layer as Layer, Parameter as Parameter
from .engine.layers.containers import (
    Parallel as Parallel,
    Residual as Residual,
    Sequential as Sequential,
)
from .engine.layers.context import Context as Context
from .engine.layers.convolution import Conv as Conv
from .engine.layers.dense import Dense as Dense, Ridge as Ridge
from .engine.layers.embedding import Embedding as Embedding
from .engine.layers.normalization import BatchNorm as BatchNorm, LayerNorm as LayerNorm
from .engine.layers.pooling import (
    AveragePool as AveragePool,
    GlobalAveragePool as GlobalAveragePool,
    MaxPool as MaxPool,
    Upsample as Upsample,
)
from .engine.layers.recurrent import GRU as GRU, LSTM as LSTM, RNN as RNN
from .engine.layers.regularization import Dropout as Dropout, Noise as Noise
from .engine.layers.reshaping import (
    Code as Code,
    Flatten as Flatten,
    LastStep as LastStep,
    Reshape as Reshape,
    RowByRow as RowByRow,
)
from .engine.layers.variational import GaussianLatent as GaussianLatent
from .engine.losses import Loss as Loss
from .engine.metrics import Metric as Metric
from .engine.optimizers import Optimizer as Optimizer
from .errors import InputError as InputError
from .figures import (
    Chart as Chart,
    Figure as Figure,
    Gallery as Gallery,
    Heat as Heat,
    Picture as Picture,
    Series as Series,
    Shading as Shading,
    Sheet as Sheet,
    Stack as Stack,
    Wiring as Wiring,
    Words as Words,
)
from .models.architecture import Architecture as Architecture
from .options import option as option
from .plugin_host.conformance import check_architecture as check_architecture
from .plugin_host.hookspecs import hookimpl as hookimpl
from .teaching.check import Check as Check
from .teaching.exercise import Exercise as Exercise, Mistake as Mistake
from .teaching.lesson import (
    Challenge as Challenge,
    Knob as Knob,
    Knobs as Knobs,
    Lesson as Lesson,
    Question as Question,
)
from .utils.arrays import Array as Array, Shape as Shape
from .views.view import View as View

__version__: str
