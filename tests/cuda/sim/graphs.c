/* Captures and their launches. An executable graph is its capture, held once more. */
#include "streams.h"

#include <stdatomic.h>
#include <stdlib.h>

struct CUuserObject_st {
    CUuserObject next;
    CUhostFn destroy;
    void *context;
};

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current;
    sim_own_tally()->capture_mode_exchanges++;
    CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

void sim_join_capture(CUstream stream, CUgraph graph)
{
    stream->capture = graph;
    stream->next_in_capture = graph->streams;
    graph->streams = stream;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    static _Atomic cuuint64_t last_id;
    CUgraph graph = sim_alloc(sizeof *graph);
    graph->id = ++last_id;
    graph->holders = 1;
    sim_join_capture(hStream, graph);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    *phGraph = hStream->capture;
    for (CUstream stream = (*phGraph)->streams; stream != NULL; stream = stream->next_in_capture) {
        stream->capture = NULL;
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out)
{
    CUgraph graph = sim_stream(hStream)->capture;
    *captureStatus_out = CU_STREAM_CAPTURE_STATUS_NONE;
    if (graph != NULL) {
        *captureStatus_out = CU_STREAM_CAPTURE_STATUS_ACTIVE;
        *id_out = graph->id;
        *graph_out = graph;
    }
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object_out, void *ptr, CUhostFn destroy,
                            unsigned initialRefcount, unsigned flags)
{
    *object_out = sim_alloc(sizeof **object_out);
    **object_out = (struct CUuserObject_st){.destroy = destroy, .context = ptr};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    object->destroy(object->context);
    free(object);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    object->next = graph->ties;
    graph->ties = object;
    return flags == CU_GRAPH_USER_OBJECT_MOVE ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    if (--hGraph->holders > 0) {
        return CUDA_SUCCESS;
    }
    while (hGraph->ties != NULL) {
        CUuserObject tie = hGraph->ties;
        hGraph->ties = tie->next;
        cuUserObjectRelease(tie, 1);
    }
    while (hGraph->operations.first != NULL) {
        sim_operation *operation = hGraph->operations.first;
        hGraph->operations.first = operation->next;
        free(operation);
    }
    free(hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    hGraph->holders++;
    *phGraphExec = (CUgraphExec)hGraph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    return cuGraphDestroy((CUgraph)hGraphExec);
}

CUresult cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream)
{
    return CUDA_SUCCESS;
}

static void run_graph(const sim_operation *launch)
{
    CUgraph graph = launch->to;
    const sim_operation *operation = graph->operations.first;
    for (; operation != NULL && !sim_has_trapped(); operation = operation->next) {
        operation->run(operation);
    }
    cuGraphDestroy(graph);
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    CUgraph graph = (CUgraph)hGraphExec;
    graph->holders++;
    sim_operation launch = {.run = run_graph, .to = graph};
    return sim_submit(hStream, &launch, NULL);
}

/* A graph here has no nodes to show. */

CUresult cuGraphGetNodes(CUgraph hGraph, CUgraphNode *nodes, size_t *numNodes)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphNodeGetType(CUgraphNode hNode, CUgraphNodeType *type)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode hNode, CUDA_KERNEL_NODE_PARAMS *nodeParams)
{
    return CUDA_ERROR_NOT_SUPPORTED;
}
