/* Convolution: a dense layer that is shared over an image's positions.
 *
 * The patch under the kernel at each position is copied out as one row, a block of positions at a
 * time, and the matrix takes those rows as a batch. Going back, each row's dx is added into the
 * patch that it came from. */
#pragma once

#include "layer.h"

#define CONV_BLOCK (8 * TALL_TILE_ROWS) /* positions */

/* With a spare vector, as patches are copied in whole ones. */
INLINE size_t patch_stride(size_t size) { return (padded(size) + LANES) | LANES; }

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

static bool conv_plan(network_layer *layer) {
    const cmlp_layer *settings = layer->settings;
    layer->out = (image_shape){conv_extent(settings, 0, layer->in.height),
                               conv_extent(settings, 1, layer->in.width), settings->units};
    const double patch =
        (double)settings->kernel[0] * (double)settings->kernel[1] * (double)layer->in.channels;
    if (!layer->out.height || !layer->out.width || patch > CMLP_MAX_UNITS / CONV_BLOCK)
        return false;
    layer->parameters.inputs = (size_t)patch;
    layer->parameters.units = settings->units;
    layer->work = layer->out.height * layer->out.width * matrix_size(&layer->parameters);
    layer->space = CONV_BLOCK * (patch_stride((size_t)patch) + padded(settings->units));
    return true;
}

/* Walks over the positions of consecutive samples, a block at a time. */
typedef struct {
    const network_layer *layer;
    size_t sample, row, column; /* of the block's first position */
    size_t count;               /* of the block's positions */
    uint64_t left;              /* with those after it */
    row_block patches, outputs; /* a row for each position of the block */
} conv_walk;

INLINE conv_walk start_walk(const network_layer *layer, size_t first, size_t samples,
                            layer_space *own) {
    const size_t stride = patch_stride(layer->parameters.inputs);
    const uint64_t positions = (uint64_t)samples * layer->out.height * layer->out.width;
    return (conv_walk){.layer = layer,
                       .sample = first,
                       .count = positions < CONV_BLOCK ? (size_t)positions : CONV_BLOCK,
                       .left = positions,
                       .patches = {own->space, stride},
                       .outputs = {own->space + CONV_BLOCK * stride, padded(layer->out.channels)}};
}

/* How many positions from here, at most `limit`, lie side by side in one row of the output. */
INLINE size_t run_length(const conv_walk *at, size_t limit) {
    return smaller(limit, at->layer->out.width - at->column);
}

INLINE void pass_run(conv_walk *at, size_t length) {
    if ((at->column += length) < at->layer->out.width) return;
    at->column = 0;
    if (++at->row == at->layer->out.height) at->row = 0, at->sample++;
}

INLINE void next_block(conv_walk *walk) {
    for (size_t done = 0, length; done < walk->count; done += length)
        pass_run(walk, length = run_length(walk, walk->count - done));
    walk->left -= walk->count;
    walk->count = walk->left < CONV_BLOCK ? (size_t)walk->left : CONV_BLOCK;
}

typedef enum { TO_BLOCK, FROM_BLOCK } conv_direction;

/* Copies n pixels into a patch, in whole vectors, or adds exactly n of the patch's to them. */
INLINE void move_span(real *patch, real *pixels, size_t n, const conv_direction direction) {
    size_t i = 0;
    do {
        if (direction == TO_BLOCK)
            store(patch + i, load(pixels + i));
        else
            store(pixels + i, load(pixels + i) + keep_first(load(patch + i), n - i, 0));
    } while ((i += LANES) < n);
}

/* One row of the kernel, for a run of positions. `pixels` is that row of the image, or NULL if it
 * lies in the padding, and `offset` is where the first patch starts in it. */
INLINE void move_kernel_row(const network_layer *layer, row_block patches, size_t length,
                            real *pixels, ptrdiff_t offset, const conv_direction direction) {
    const ptrdiff_t channels = (ptrdiff_t)layer->in.channels,
                    span = (ptrdiff_t)layer->settings->kernel[1] * channels,
                    step = (ptrdiff_t)stride_along(layer->settings, 1) * channels,
                    end = pixels ? (ptrdiff_t)layer->in.width * channels : PTRDIFF_MIN / 2;
    for (real *patch = patches.at; length--; patch += patches.stride, offset += step) {
        if (offset >= 0 && offset + span <= end) {
            move_span(patch, pixels + offset, (size_t)span, direction);
            continue;
        }
        const ptrdiff_t from = offset < 0 ? -offset : 0, to = !pixels               ? 0
                                                              : offset + span > end ? end - offset
                                                                                    : span;
        if (direction == TO_BLOCK && pixels) fill(patch, 0, (size_t)from);
        if (pixels) move_span(patch + from, pixels + offset + from, (size_t)(to - from), direction);
        if (direction == TO_BLOCK) fill(patch + to, 0, (size_t)(span - to));
    }
}

INLINE void move_patches(conv_walk at, row_block images, const conv_direction direction) {
    const network_layer *layer = at.layer;
    const cmlp_layer *settings = layer->settings;
    const size_t channels = layer->in.channels, span = settings->kernel[1] * channels;
    const size_t above = settings->same_padding ? (settings->kernel[0] - 1) / 2 : 0,
                 before = settings->same_padding ? (settings->kernel[1] - 1) / 2 : 0;
    for (size_t done = 0, length; done < at.count; done += length, pass_run(&at, length)) {
        length = run_length(&at, at.count - done);
        const ptrdiff_t offset =
            ((ptrdiff_t)(at.column * stride_along(settings, 1)) - (ptrdiff_t)before) *
            (ptrdiff_t)channels;
        for (size_t k = 0; k < settings->kernel[0]; k++) {
            const size_t y = at.row * stride_along(settings, 0) + k - above; /* wraps if negative */
            real *pixels = y < layer->in.height
                               ? row_of(images, at.sample) + y * layer->in.width * channels
                               : NULL;
            const row_block patches = {row_of(at.patches, done) + k * span, at.patches.stride};
            move_kernel_row(layer, patches, length, pixels, offset, direction);
        }
    }
}

OUTLINE void gather_patches(const conv_walk *walk, row_block images) {
    move_patches(*walk, images, TO_BLOCK);
    const size_t size = walk->layer->parameters.inputs; /* whole vectors overshot it */
    for (size_t k = 0; size % LANES && k < walk->count; k++)
        store(row_of(walk->patches, k) + size, splat(0));
}

OUTLINE void scatter_patches(const conv_walk *walk, row_block images) {
    move_patches(*walk, images, FROM_BLOCK);
}

/* Between the block's padded rows and the images, where the positions' channels touch. Positions
 * are written in order, so each covers what the one before wrote past its end. */
INLINE void move_outputs(conv_walk at, row_block images, const conv_direction direction) {
    const size_t channels = at.layer->out.channels;
    for (size_t done = 0, length; done < at.count; done += length, pass_run(&at, length)) {
        length = run_length(&at, at.count - done);
        real *pixel =
            row_of(images, at.sample) + (at.row * at.layer->out.width + at.column) * channels;
        for (size_t k = done; k < done + length; k++, pixel += channels)
            for (size_t i = 0; i < channels; i += LANES) {
                real *own = row_of(at.outputs, k) + i;
                if (direction == TO_BLOCK)
                    store(own, keep_first(load(pixel + i), channels - i, 0));
                else
                    store(pixel + i, load(own));
            }
    }
}

static void conv_forward(const network_layer *layer, const layer_arrays *arrays, region part,
                         layer_space *own) {
    const matrix *m = &layer->parameters;
    for (conv_walk walk = start_walk(layer, part.row, part.rows, own); walk.left;
         next_block(&walk)) {
        gather_patches(&walk, arrays->x);
        matrix_multiply(m, &arrays->matrix, walk.patches, walk.outputs,
                        (region){0, walk.count, 0, m->units}, &own->matrix);
        move_outputs(walk, arrays->a, FROM_BLOCK);
    }
}

static void conv_backward(const network_layer *layer, const layer_arrays *arrays, region part,
                          layer_space *own) {
    const matrix *m = &layer->parameters;
    for (size_t r = part.row; r < part.row + part.rows; r++)
        fill(row_of(arrays->dx, r), 0, layer->inputs);
    for (conv_walk walk = start_walk(layer, part.row, part.rows, own); walk.left;
         next_block(&walk)) {
        move_outputs(walk, arrays->delta, TO_BLOCK);
        matrix_pass_back(m, &arrays->matrix, walk.outputs, walk.patches,
                         (region){0, walk.count, 0, m->inputs}, &own->matrix);
        scatter_patches(&walk, arrays->dx);
    }
}

static void conv_gradient(const network_layer *layer, const layer_arrays *arrays, size_t rows,
                          bool adds, layer_space *own) {
    for (conv_walk walk = start_walk(layer, 0, rows, own); walk.left; next_block(&walk)) {
        gather_patches(&walk, arrays->x);
        move_outputs(walk, arrays->delta, TO_BLOCK);
        const gradient_factors factors = {walk.patches, walk.outputs, walk.count};
        matrix_store_gradient(&layer->parameters, &arrays->matrix, factors, adds, &own->matrix);
        adds = true;
    }
}
