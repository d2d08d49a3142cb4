/* For Python extension modules: drive a cmlp.Network from your own loop, without the GIL.
 *
 * Nothing is linked. The functions come in a table from the installed package, so they are the
 * very ones that Python calls. The C library itself does not use this header. */
#ifndef CMLP_PYTHON_H
#define CMLP_PYTHON_H

#include <Python.h>
#include <string.h>

#include "cmlp.h"

#define CMLP_TABLE_NAME "cmlp._core._function_table"

/* A turn with a network. Until it is given back the network stays alive, and other threads wait
 * as they would for a call from Python. On Ctrl-C, training and many-row calls return
 * CMLP_INTERRUPTED, with the exception set. */
typedef struct cmlp_loan {
    const cmlp_network *network;
    cmlp_network *trainable;   /* the same network if it was borrowed for training, or else NULL */
    cmlp_workspace *workspace; /* for the calls that take one */
    PyObject *owner, *turn;    /* private */
} cmlp_loan;

typedef struct cmlp_table {
    /* These two stay first in every version. A patch release may only append to the rest. */
    const char *version;
    size_t size;

    /* These three need the GIL. Those that return an int give 0, or -1 with an exception set. */
    int (*borrow)(PyObject *network, bool for_training, cmlp_loan *loan);
    /* Raises what a call from Python would have raised. Use it before giving the loan back. */
    int (*raise_for)(const cmlp_loan *loan, cmlp_status status);
    /* Leaves any exception as it is. Does nothing the second time, or after `borrow` failed. */
    void (*give_back)(cmlp_loan *loan);

    /* The rest need no GIL. Each is the function of cmlp.h with `cmlp_` before its name. */
    const char *(*message)(cmlp_status);
    const cmlp_config *(*get_config)(const cmlp_network *);
    cmlp_info (*get_info)(const cmlp_network *);
    cmlp_status (*set_learning_rate)(cmlp_network *, double);
    void (*get_parameters)(const cmlp_network *, void *);
    cmlp_status (*set_parameters)(cmlp_network *, const void *);
    cmlp_matrix (*dense)(const void *, cmlp_type, size_t, size_t);
    cmlp_status (*create_workspace)(const cmlp_network *, cmlp_workspace **);
    void (*destroy_workspace)(cmlp_workspace *);
    cmlp_fault (*last_fault)(const cmlp_network *, const cmlp_workspace *);
    cmlp_status (*step)(cmlp_network *, const void *, const void *, double *);
    cmlp_status (*train)(cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, void *,
                         double *);
    cmlp_status (*fit_epoch)(cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t, bool,
                             double *);
    cmlp_status (*run)(const cmlp_network *, cmlp_workspace *, const void *, void *);
    cmlp_status (*predict)(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, void *);
    cmlp_status (*predict_log_proba)(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *,
                                     void *);
    cmlp_status (*transform)(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *, size_t,
                             void *);
    cmlp_status (*evaluate)(const cmlp_network *, cmlp_workspace *, const cmlp_data *, double *,
                            void *);
    cmlp_status (*input_gradient)(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *,
                                  size_t, void *);
    cmlp_status (*get_shapes)(const cmlp_config *, cmlp_layer_shape *);
    cmlp_status (*set_rate_multiplier)(cmlp_network *, double);
    cmlp_status (*copy_from)(cmlp_network *, const cmlp_network *, double);
    void (*get_parameters_f64)(const cmlp_network *, double *);
    cmlp_status (*set_parameters_f64)(cmlp_network *, const double *);
    cmlp_status (*step_f32)(cmlp_network *, const float *, const float *, double *);
    cmlp_status (*step_f64)(cmlp_network *, const double *, const double *, double *);
    cmlp_status (*step_sparse)(cmlp_network *, const int32_t *, const float *, size_t,
                               const float *, double *);
    cmlp_status (*backward)(cmlp_network *, cmlp_workspace *, const cmlp_data *, void *);
    cmlp_status (*fit_scalers)(cmlp_network *, cmlp_workspace *, const cmlp_data *);
    cmlp_status (*check)(const cmlp_network *, cmlp_workspace *, const cmlp_data *);
    cmlp_status (*run_f32)(const cmlp_network *, cmlp_workspace *, const float *, float *);
    cmlp_status (*run_f64)(const cmlp_network *, cmlp_workspace *, const double *, double *);
    cmlp_status (*run_sparse)(const cmlp_network *, cmlp_workspace *, const int32_t *,
                              const float *, size_t, void *);
    cmlp_status (*row_losses)(const cmlp_network *, cmlp_workspace *, const cmlp_data *, void *);
    cmlp_status (*backpropagate)(const cmlp_network *, cmlp_workspace *, const cmlp_data *, void *);
    cmlp_status (*train_delayed)(cmlp_network *, cmlp_workspace *, const cmlp_data *, size_t,
                                 size_t, void *, double *);
    cmlp_status (*predict_std)(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *,
                               double *);
    cmlp_status (*predict_interval)(const cmlp_network *, cmlp_workspace *, const cmlp_matrix *,
                                    double, double *, double *);
} cmlp_table;

/* Imports cmlp and returns its table, or NULL with an exception set. The installed package must
 * have this header's major and minor version, as structs and statuses may differ between those. */
static inline const cmlp_table *cmlp_import_table(void) {
    const cmlp_table *table = (const cmlp_table *)PyCapsule_Import(CMLP_TABLE_NAME, 0);
    if (!table) return NULL;
    size_t series = strlen(CMLP_VERSION) - strlen(strrchr(CMLP_VERSION, '.') + 1);
    if (strncmp(table->version, CMLP_VERSION, series) == 0 && table->size >= sizeof *table)
        return table;
    PyErr_Format(PyExc_ImportError,
                 "this module was built for cmlp %s, but %s is installed: rebuild the module",
                 CMLP_VERSION, table->version);
    return NULL;
}

#endif
