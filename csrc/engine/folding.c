/* Between the stored parameters, which act on scaled values, and those in the user's units.
 *
 * A scaler is a change of the weights beside it. With x' = (x - shift) * factor going in,
 * W x' + b = (W * factor) x + (b - W * factor . shift). Coming out, y = y' / factor + shift. */
#include "network.h"

static const affine identity = {0, 1};

void cmlp_undo_scale(cmlp_network *net, bool of_targets, size_t channel, affine from, affine to) {
    network_optimizer *o = &net->optimizer;
    if (of_targets) {
        const double ratio = to.factor / from.factor, offset = (from.shift - to.shift) * to.factor;
        cmlp_scale_unit(&net->last->parameters, channel, ratio, offset);
        if (o->info->rescale_output) o->info->rescale_output(o, channel, ratio, offset);
        return;
    }
    const size_t channels =
        net->layers->kind == DENSE_KIND ? net->config.inputs : net->layers->in.channels;
    const double ratio = from.factor / to.factor, offset = (to.shift - from.shift) * from.factor;
    cmlp_scale_inputs(&net->first_weighted->parameters, channel, channels, ratio, offset);
    if (o->info->rescale_input) o->info->rescale_input(o, channel, ratio, offset);
}

static bool is_hidden(const column_scaler *scaler) {
    return scaler->kind == CMLP_SCALE_AUTO && scaler->is_active;
}

bool cmlp_hides_scaling(const cmlp_network *net) {
    return is_hidden(&net->input_scaler) || is_hidden(&net->target_scaler);
}

static const column_scaler *scaler_below(const cmlp_network *net, const network_layer *layer) {
    return layer == net->first_weighted && is_hidden(&net->input_scaler) ? &net->input_scaler
                                                                         : NULL;
}

static affine scale_above(const cmlp_network *net, const network_layer *layer, size_t unit) {
    const bool scaled = layer == net->last && is_hidden(&net->target_scaler);
    return scaled ? cmlp_folded_scale(&net->target_scaler, unit) : identity;
}

void cmlp_convert_unit(const cmlp_network *net, const network_layer *layer, size_t unit,
                       const void *from, cmlp_type from_type, void *to, cmlp_type to_type,
                       bool to_user) {
    const column_scaler *below = scaler_below(net, layer);
    const affine out = scale_above(net, layer, unit);
    const size_t n = layer->parameters.inputs, bias_at = n * layer->parameters.units + unit;
    double folded = 0; /* the user's W . shift */
    for (size_t i = 0, channel = 0, at = unit * n; i < n; i++, at++) {
        const affine in = below ? cmlp_scale_of(below, channel) : identity;
        const double given = element(from, from_type, at);
        set_element(to, to_type, at,
                    to_user ? given * in.factor / out.factor : given * out.factor / in.factor);
        folded += in.shift * (to_user ? element(to, to_type, at) : given);
        if (below && ++channel == below->channels) channel = 0;
    }
    const double bias = element(from, from_type, bias_at);
    set_element(to, to_type, bias_at,
                to_user ? bias / out.factor + out.shift - folded
                        : (bias - out.shift + folded) * out.factor);
}

void cmlp_gradient_to_user_units(const cmlp_network *net, void *flat) {
    const cmlp_type dtype = net->config.dtype;
    size_t start = 0;
    FOR_EACH_LAYER(layer, net) {
        const column_scaler *below = scaler_below(net, layer);
        const size_t n = layer->parameters.inputs, units = layer->parameters.units;
        for (size_t j = 0; j < units; j++) {
            const double out = scale_above(net, layer, j).factor,
                         by_bias = element(flat, dtype, start + n * units + j);
            for (size_t i = 0, at = start + j * n; (below || out != 1) && i < n; i++, at++) {
                const affine in = below ? cmlp_scale_of(below, i % below->channels) : identity;
                set_element(flat, dtype, at,
                            out * (element(flat, dtype, at) / in.factor + by_bias * in.shift));
            }
            set_element(flat, dtype, start + n * units + j, out * by_bias);
        }
        start += matrix_size(&layer->parameters);
    }
}
