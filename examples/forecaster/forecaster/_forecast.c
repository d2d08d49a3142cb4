#include "cmlp_python.h"

static const cmlp_table *cmlp;

/* Keeps the first values, and fills in the rest by feeding the network its own predictions. */
static int continue_series(const cmlp_loan *loan, const Py_buffer *series) {
    const cmlp_config *config = cmlp->get_config(loan->network);
    if (strcmp(series->format, "f") != 0 || config->dtype != CMLP_FLOAT32 ||
        config->layers[config->layer_count - 1].units != 1) {
        PyErr_SetString(PyExc_ValueError, "expected float32 values and a network with one output");
        return -1;
    }
    float *values = series->buf;
    size_t count = (size_t)series->len / sizeof *values;
    cmlp_status status = CMLP_OK;
    PyThreadState *released = PyEval_SaveThread();
    for (size_t t = config->inputs; t < count && status == CMLP_OK; t++)
        status = cmlp->run(loan->network, loan->workspace, values + t - config->inputs, values + t);
    PyEval_RestoreThread(released);
    return cmlp->raise_for(loan, status);
}

static PyObject *forecast(PyObject *module, PyObject *arguments) {
    PyObject *network, *array;
    Py_buffer series;
    if (!PyArg_ParseTuple(arguments, "OO", &network, &array) ||
        PyObject_GetBuffer(array, &series, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0)
        return NULL;
    cmlp_loan loan;
    bool failed = cmlp->borrow(network, false, &loan) < 0 || continue_series(&loan, &series) < 0;
    cmlp->give_back(&loan);
    PyBuffer_Release(&series);
    return failed ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"forecast", forecast, METH_VARARGS, "forecast(network, series): continue a series in place."},
    {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_forecast", NULL, -1, methods};

PyMODINIT_FUNC PyInit__forecast(void) {
    cmlp = cmlp_import_table();
    return cmlp ? PyModule_Create(&definition) : NULL;
}
