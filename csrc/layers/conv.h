/* Convolution: a dense layer that is shared over an image's positions.
 *
 * The patch under the kernel at each position is one row of a batch, which the matrix reads where
 * it lies: at the position's offset in the image, plus each input's offset in a patch. Going back,
 * each row's dx is added into the patch that it came from. */
#pragma once

#include "layer.h"

#define REALS_PER_OFFSET ((sizeof(size_t) + sizeof(real) - 1) / sizeof(real))

INLINE size_t stride_along(const cmlp_layer *settings, int axis) {
    return larger(1, settings->stride[axis]);
}

/* The outputs along one axis, or 0 if the kernel does not fit. */
static size_t conv_extent(const cmlp_layer *settings, int axis, size_t size) {
    const size_t kernel = settings->kernel[axis], stride = stride_along(settings, axis);
    if (!kernel || kernel > CMLP_MAX_UNITS || stride > CMLP_MAX_UNITS) return 0;
    if (settings->same_padding) return stride == 1 ? size : 0;
    return kernel <= size ? (size - kernel) / stride + 1 : 0;
}

/* The input with its border of zeros, if it has one. */
INLINE image_shape framed_shape(const network_layer *layer) {
    const size_t *kernel = layer->settings->kernel;
    if (!layer->settings->same_padding) return layer->in;
    return (image_shape){layer->in.height + kernel[0] - 1, layer->in.width + kernel[1] - 1,
                         layer->in.channels};
}

INLINE double real_count(size_t height, size_t width, size_t channels) {
    return (double)height * (double)width * (double)channels;
}

/* With a spare vector, as patches are added in whole ones. */
INLINE size_t patch_stride(size_t size) { return (padded(size) + LANES) | LANES; }

static bool conv_plan(network_layer *layer) {
    const cmlp_layer *settings = layer->settings;
    layer->out = (image_shape){conv_extent(settings, 0, layer->in.height),
                               conv_extent(settings, 1, layer->in.width), settings->units};
    if (!layer->out.height || !layer->out.width) return false;
    const image_shape frame = framed_shape(layer);
    const double patch = real_count(settings->kernel[0], settings->kernel[1], frame.channels),
                 framed = real_count(frame.height, frame.width, frame.channels);
    if (greater(framed, CONV_BLOCK * greater(patch, (double)settings->units)) > CMLP_MAX_UNITS)
        return false;
    const size_t inputs = layer->parameters.inputs = (size_t)patch;
    layer->parameters.units = settings->units;
    layer->work = layer->out.height * layer->out.width * matrix_size(&layer->parameters);
    layer->folding = ABSORBS_SCALE;
    layer->kept = settings->same_padding ? 2 * padded((size_t)framed + LANES) : 0; /* x, then dx */
    layer->space = CONV_BLOCK * padded(settings->units) + CONV_BLOCK * patch_stride(inputs) +
                   (CONV_BLOCK + inputs) * REALS_PER_OFFSET + LANES;
    return true;
}

/* ---- Padding ---- */

/* The images that the kernel moves over: the inputs themselves, or framed copies. */
INLINE row_block framed(const network_layer *layer, layer_arrays *arrays, bool gradient) {
    if (!layer->kept) return gradient ? arrays->dx : arrays->x;
    return (row_block){arrays->kept.at + (gradient ? layer->kept / 2 : 0), arrays->kept.stride};
}

/* Copies images into the middle of their frames, or back out. */
static void move_frames(const network_layer *layer, row_block images, row_block frames, region part,
                        bool inward) {
    const size_t *kernel = layer->settings->kernel, channels = layer->in.channels;
    const size_t length = layer->in.width * channels, pitch = framed_shape(layer).width * channels,
                 corner = (kernel[0] - 1) / 2 * pitch + (kernel[1] - 1) / 2 * channels;
    for (size_t r = part.row; layer->kept && r < part.row + part.rows; r++)
        for (size_t y = 0; y < layer->in.height; y++) {
            real *bare = row_of(images, r) + y * length,
                 *middle = row_of(frames, r) + corner + y * pitch;
            copy_out(inward ? middle : bare, inward ? bare : middle, length);
        }
}

/* ---- A block of positions at a time, over consecutive samples ---- */

typedef struct {
    const network_layer *layer;
    row_block images;
    size_t sample, position, end; /* where the block starts, and the sample after the last */
    size_t count;                 /* of the block's positions */
    size_t *offsets;              /* [count], of their patches in `images` */
    gathered_rows patches;
    row_block outputs, patch_gradients; /* a row for each position */
} conv_walk;

static conv_walk start_walk(const network_layer *layer, row_block images, size_t first,
                            size_t samples, layer_space *own) {
    const size_t inputs = layer->parameters.inputs,
                 span = layer->settings->kernel[1] * layer->in.channels,
                 pitch = framed_shape(layer).width * layer->in.channels;
    conv_walk walk = {.layer = layer, .images = images, .sample = first, .end = first + samples};
    walk.outputs = (row_block){own->space, padded(layer->out.channels)};
    walk.patch_gradients = (row_block){row_of(walk.outputs, CONV_BLOCK), patch_stride(inputs)};
    walk.offsets = (void *)row_of(walk.patch_gradients, CONV_BLOCK);
    size_t *in_patch = walk.offsets + CONV_BLOCK;
    for (size_t i = 0, start = 0; i < inputs; start += pitch)
        for (size_t k = 0; k < span; k++) in_patch[i++] = start + k;
    walk.patches = (gathered_rows){images.at, walk.offsets, in_patch};
    return walk;
}

/* Moves on to the next block, and says whether there is one. */
static bool next_block(conv_walk *walk) {
    const network_layer *layer = walk->layer;
    const size_t width = layer->out.width, positions = layer->out.height * width,
                 across = stride_along(layer->settings, 1) * layer->in.channels,
                 down = stride_along(layer->settings, 0) * framed_shape(layer).width *
                        layer->in.channels;
    walk->position += walk->count;
    walk->sample += walk->position / positions, walk->position %= positions;
    size_t sample = walk->sample, y = walk->position / width, x = walk->position % width, count = 0;
    for (size_t *offsets = walk->offsets; count < CONV_BLOCK && sample < walk->end; x = 0) {
        size_t offset = sample * walk->images.stride + y * down + x * across;
        for (size_t end = smaller(CONV_BLOCK, count + width - x); count < end; offset += across)
            offsets[count++] = offset;
        if (++y == layer->out.height) y = 0, sample++;
    }
    return (walk->count = count);
}

/* Between the block's padded rows and output images, where the positions' channels touch. Positions
 * are written in order, so each covers what the one before wrote past its end. */
INLINE void move_outputs(conv_walk at, row_block images, const bool into_block) {
    const size_t channels = at.layer->out.channels,
                 positions = at.layer->out.height * at.layer->out.width;
    for (size_t k = 0; k < at.count; at.sample++, at.position = 0) {
        real *pixel = row_of(images, at.sample) + at.position * channels;
        for (size_t end = smaller(at.count, k + positions - at.position); k < end;
             k++, pixel += channels) {
            real *own = row_of(at.outputs, k);
            size_t i = 0;
            for (; i + LANES < channels; i += LANES)
                store((into_block ? own : pixel) + i, load((into_block ? pixel : own) + i));
            if (into_block)
                store(own + i, keep_first(load(pixel + i), channels - i, 0));
            else
                store(pixel + i, load(own + i));
        }
    }
}

/* Adds the patch gradients of the block into the images. */
static void add_patches(const conv_walk *walk) {
    const network_layer *layer = walk->layer;
    const size_t span = layer->settings->kernel[1] * layer->in.channels,
                 rows = layer->settings->kernel[0],
                 pitch = framed_shape(layer).width * layer->in.channels,
                 last = padded(span) - LANES;
    const row_block patches = walk->patch_gradients;
    for (size_t k = 0, count = walk->count; k < count; k++) {
        const real *from = row_of(patches, k);
        real *to = walk->images.at + walk->offsets[k];
        for (size_t y = 0; y < rows; y++, from += span, to += pitch) {
            for (size_t i = 0; i < last; i += LANES) store(to + i, load(to + i) + load(from + i));
            store(to + last, load(to + last) + keep_first(load(from + last), span - last, 0));
        }
    }
}

/* ---- The layer ---- */

static void conv_forward(const network_layer *layer, layer_arrays *arrays, region part,
                         layer_space *own) {
    const row_block x = framed(layer, arrays, false);
    move_frames(layer, arrays->x, x, part, true);
    for (conv_walk walk = start_walk(layer, x, part.row, part.rows, own); next_block(&walk);) {
        matrix_multiply_gathered(&layer->parameters, &arrays->matrix, walk.patches, walk.count,
                                 walk.outputs);
        move_outputs(walk, arrays->a, false);
    }
}

static void conv_backward(const network_layer *layer, layer_arrays *arrays, region part,
                          layer_space *own) {
    const matrix *m = &layer->parameters;
    const row_block dx = framed(layer, arrays, true);
    for (size_t r = part.row; r < part.row + part.rows; r++)
        fill(row_of(dx, r), 0, layer->kept ? layer->kept / 2 : layer->inputs);
    for (conv_walk walk = start_walk(layer, dx, part.row, part.rows, own); next_block(&walk);) {
        move_outputs(walk, arrays->delta, true);
        matrix_pass_back(m, &arrays->matrix, walk.outputs, walk.patch_gradients,
                         (region){0, walk.count, 0, m->inputs}, &own->matrix);
        add_patches(&walk);
    }
    move_frames(layer, arrays->dx, dx, part, false);
}

static void conv_gradient(const network_layer *layer, layer_arrays *arrays, size_t rows, bool adds,
                          layer_space *own) {
    conv_walk walk = start_walk(layer, framed(layer, arrays, false), 0, rows, own);
    for (; next_block(&walk); adds = true) {
        move_outputs(walk, arrays->delta, true);
        const gradient_factors factors = {
            .d = walk.outputs, .rows = walk.count, .gathered = &walk.patches};
        matrix_store_gradient(&layer->parameters, &arrays->matrix, factors, adds, &own->matrix);
    }
}
