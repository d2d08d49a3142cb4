# cython: language_level=3, boundscheck=False
from cmlp.libcmlp cimport CMLP_FLOAT32, CMLP_OK, cmlp_config, cmlp_status
from cmlp.table cimport cmlp_import_table, cmlp_loan, cmlp_table

import numpy as np

cdef const cmlp_table *cmlp = cmlp_import_table()


def learn(network, const float[::1] series):
    """Predict each value from those before it, then train on it. Returns the predictions."""
    cdef float[::1] guesses = np.full(len(series), np.nan, np.float32)
    cdef const cmlp_config *config
    cdef const float *past
    cdef cmlp_status status = CMLP_OK
    cdef Py_ssize_t t
    cdef cmlp_loan loan
    cmlp.borrow(network, True, &loan)
    try:
        config = cmlp.get_config(loan.network)
        if config.dtype != CMLP_FLOAT32 or config.layers[config.layer_count - 1].units != 1:
            raise ValueError("expected a float32 network with one output")
        with nogil:
            for t in range(<Py_ssize_t>config.inputs, series.shape[0]):
                past = &series[t] - config.inputs
                status = cmlp.run(loan.network, loan.workspace, past, &guesses[t])
                if status == CMLP_OK:
                    status = cmlp.step(loan.trainable, past, &series[t], NULL)
                if status != CMLP_OK:
                    break
        cmlp.raise_for(&loan, status)
    finally:
        cmlp.give_back(&loan)
    return np.asarray(guesses)
