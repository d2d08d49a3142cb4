/* Workspaces from the outside. Their scratch memory is laid out in engine/scratch.h. */
#include "../platform/sanitizer.h"
#include "network.h"

cmlp_status cmlp_create_workspace(const cmlp_network *net, cmlp_workspace **workspace) {
    if (!(*workspace = cmlp_allocate(&net->config.host, sizeof **workspace)))
        return CMLP_OUT_OF_MEMORY;
    **workspace = (cmlp_workspace){.network = net, .host = net->config.host};
    return CMLP_OK;
}

void cmlp_release_scratch(cmlp_workspace *workspace) {
    allow_access(workspace->memory, workspace->memory_bytes);
    cmlp_release(&workspace->host, workspace->memory);
}

void cmlp_destroy_workspace(cmlp_workspace *workspace) {
    if (!workspace) return;
    cmlp_host host = workspace->host;
    cmlp_release_scratch(workspace);
    cmlp_release(&host, workspace->order);
    cmlp_release(&host, workspace);
}

void cmlp_set_interrupt(const cmlp_network *net, cmlp_workspace *workspace,
                        bool (*stop)(void *state), void *state) {
    if (!workspace) workspace = net->workspace;
    workspace->stop = stop;
    workspace->stop_state = state;
}

cmlp_fault cmlp_last_fault(const cmlp_network *net, const cmlp_workspace *workspace) {
    return (workspace ? workspace : net->workspace)->fault;
}
