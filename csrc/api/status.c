#include "../cmlp.h"

static const char *const messages[] = {
    [CMLP_OK] = "no error",
    [CMLP_OUT_OF_MEMORY] = "out of memory",
    [CMLP_INTERRUPTED] = "interrupted",
    [CMLP_DIVERGED] = "training diverged, and this update was not applied: lower the learning "
                      "rate, or use the default optimizer and scaling",
    [CMLP_OVERFLOW] = "the arithmetic overflowed: the inputs or the weights are too large; rescale "
                      "the data (see scale), or train with a lower learning rate",
    [CMLP_BAD_ARGUMENT] = "an argument is NULL or out of range",
    [CMLP_NOT_PROBABILITIES] = "expected a softmax or sigmoid output, which gives probabilities",

    [CMLP_WRONG_DERIVATIVE] = "expected the derivative that finite differences give",
    [CMLP_COUPLED_UNITS] = "expected an activation to treat each unit alone: make it a layer",
    [CMLP_RESULT_NOT_FINITE] = "expected the function to write a finite number for each result",
    [CMLP_WROTE_TOO_MUCH] = "the function wrote past its array, as it would with the wrong dtype",
    [CMLP_GRADIENT_OVERWRITTEN] = "expected backward to add to the gradient, and not overwrite it",

    [CMLP_BAD_SIZES] = "expected at least two sizes (inputs and outputs), each at least 1",
    [CMLP_TOO_LARGE] =
        "a network may have at most 1024 layers, 2^28 units in a layer and 2^31 parameters",
    [CMLP_BAD_DTYPE] = "expected a dtype of float32 or, if this build has it, float64; bfloat16 "
                       "needs float32, and typed results the network's own dtype",
    [CMLP_BAD_ISA] = "expected CMLP_ISA to be baseline, avx2 or avx512",
    [CMLP_BAD_ACTIVATION] =
        "expected a built-in activation or an extension; softmax and exp are for the output only",
    [CMLP_BAD_SOFTMAX] =
        "a softmax needs at least two outputs, as one would always be 1; use a sigmoid output",
    [CMLP_BAD_LOSS] = "expected a built-in loss or an extension",
    [CMLP_UNSUITED_LOSS] =
        "the loss does not suit the output: cross_entropy needs softmax or sigmoid, poisson needs "
        "exp, as gamma does, and softmax takes only cross_entropy or squared_error",
    [CMLP_BAD_LOSS_PARAMETERS] =
        "expected a quantile from 0 to 1, for all outputs or for each, and none for other losses",
    [CMLP_BAD_OPTIMIZER] = "expected an extension, or a built-in optimizer with settings in range",
    [CMLP_BAD_RATE] = "expected a learning rate, or a multiplier of it, from 0 to 1e6",
    [CMLP_BAD_MOMENTUM] = "expected a momentum from 0 to 0.999999, and above 0 for nesterov",
    [CMLP_BAD_ADAM] = "expected beta1 and beta2 from 0 to 0.999999, and epsilon from 1e-18 to 1e6",
    [CMLP_BAD_KALMAN] = "expected a memory of at least 1, and a delay of at most 1e6",
    [CMLP_UNSUITED_KALMAN] = "Kalman needs the curvature of a built-in loss, so it takes no loss "
                             "or gradient of your own; "
                             "it keeps covariances for dense layers only; and its prior and its "
                             "step's own bound stand in "
                             "for weight_decay and clip_norm",
    [CMLP_NEEDS_KALMAN] = "expected the Kalman optimizer and, for an interval, a linear output",
    [CMLP_BAD_DECAY] = "expected a weight_decay from 0 to 1e6, too small to overflow on any weight",
    [CMLP_BAD_DROPOUT] = "expected a dropout of at least 0 and below 1, on hidden layers only",
    [CMLP_BAD_CLIP] = "expected a positive, finite clip_norm",
    [CMLP_BAD_INIT] = "expected init to be fan_in, glorot or he",
    [CMLP_BAD_SCALE] = "expected scale to be auto, minmax, maxabs or standard",
    [CMLP_BAD_SCALE_TARGETS] = "scale_targets needs a linear output",
    [CMLP_BAD_REPLAY] = "expected a replay of at most 2**20, and a replay_window of at most 2**40 "
                        "only together with a replay",
    [CMLP_BAD_SCALE_WINDOW] = "expected a scale_window of at least 2, together with a scaler",
    [CMLP_BAD_EXTENSION] =
        "expected each extension to have the network's dtype, the functions of one kind, at most 8 "
        "slots, and a name of 1 to 31 bytes that no other extension has, nor any built-in in use",
    [CMLP_BAD_LAYER] = "expected each layer to be of a known kind, to have a kernel that fits its "
                       "input and a stride of 1 with same padding, and the last to be dense",
    [CMLP_NEEDS_DENSE] = "sparse input needs a dense first layer, and grow needs a flat input and "
                         "a dense first layer to add inputs",
    [CMLP_UNLIKE_NETWORKS] = "expected networks with the same layers, activations and dtype",

    [CMLP_NO_ROWS] = "expected at least one sample",
    [CMLP_X_SHAPE] = "expected x to have one column per input",
    [CMLP_Y_SHAPE] = "expected y to have one row per sample, of one value per output or, for "
                     "softmax, one class index",
    [CMLP_WEIGHT_SHAPE] = "expected sample_weight to have one row per sample, of one value or, "
                          "except for softmax, one per output",
    [CMLP_BAD_SPARSE] = "the sparse input is malformed: expected row boundaries that rise within "
                        "the stored values, and indices below the number of inputs",
    [CMLP_SPARSE_SHIFT] = "sparse input would become dense under the minmax or standard scale, "
                          "which shift it; use maxabs",
    [CMLP_X_NOT_FINITE] = "expected x to be finite in the network's dtype: drop or fill in NaN and "
                          "infinity, or use missing=True for NaN",
    [CMLP_Y_NOT_FINITE] = "expected y to be finite in the network's dtype: drop NaN and infinity, "
                          "or fill them in and give them a sample_weight of 0",
    [CMLP_WEIGHT_NOT_FINITE] = "expected sample_weight to be finite in the network's dtype",
    [CMLP_PARAMETER_NOT_FINITE] = "expected the parameters to be finite in the network's dtype, "
                                  "also when multiplied by the weight_decay",
    [CMLP_BAD_CLASS] =
        "expected a class index: a whole number from 0 to one less than the number of outputs",
    [CMLP_BAD_PROBABILITY] = "expected cross-entropy targets in [0, 1]: turn -1/+1 labels into 0/1",
    [CMLP_BAD_DISTRIBUTION] = "expected each row of softmax targets to sum to 1: for several "
                              "labels at once, use a sigmoid output",
    [CMLP_NEGATIVE_WEIGHT] = "expected no negative sample_weight under Kalman",
    [CMLP_NEGATIVE_COUNT] = "expected Poisson and gamma targets of at least 0",

    [CMLP_NOT_A_MODEL] = "not a cmlp model",
    [CMLP_NEWER_FORMAT] = "the model was saved in a newer format: upgrade cmlp",
    [CMLP_TRUNCATED] = "the model is truncated",
    [CMLP_CORRUPT] = "the model is corrupt: it was altered or damaged after it was saved",
    [CMLP_MISSING_EXTENSION] = "the model uses an extension that was not given",
    [CMLP_IO_ERROR] = "the file could not be read or written",
    [CMLP_BUFFER_TOO_SMALL] = "the buffer is too small for the model: see cmlp_largest_saved_size",
};

const char *cmlp_message(cmlp_status status) {
    return (size_t)status < sizeof messages / sizeof *messages ? messages[status]
                                                               : "unknown status";
}
