#include "record/logbook.h"

#include <stdlib.h>

#define TESTER_MEMORY_NS PLAIT_SECOND

void plait_logbook_close(plait_logbook *book)
{
    for (plait_page *page = book->newest; page != NULL;) {
        plait_page *older = page->older;
        free(page);
        page = older;
    }
    for (int collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++) {
        free(book->sizes[collective]);
    }
    free(book->peers);
}

static void add_page(plait_logbook *book)
{
    plait_page *page = calloc(1, sizeof *page);
    if (page == NULL) {
        return;
    }
    page->older = PLAIT_PEEK(book->newest);
    page->next = book->page != NULL ? book->page->next : page;
    if (book->page == NULL) {
        book->page = page;
    }
    book->page->next = page;
    book->line_count += PLAIT_PAGE_LINES;
    atomic_store_explicit(&book->newest, page, memory_order_release);
}

/* With twice as many lines as calls are pending, a free one is on average among the next two. */
static bool turn_page(plait_logbook *book)
{
    uint64_t pending = PLAIT_PEEK(book->enqueued) - PLAIT_PEEK(book->ended);
    if (book->line_count < PLAIT_LOGBOOK_DEPTH + 2 * pending) {
        add_page(book);
    }
    if (book->line_count <= pending) {
        return false;
    }
    book->page = book->page->next;
    book->place = 0;
    return true;
}

plait_line *plait_logbook_find_line(plait_logbook *book)
{
    while ((book->page != NULL && book->place < PLAIT_PAGE_LINES) || turn_page(book)) {
        plait_line *line = &book->page->lines[book->place++];
        if (plait_line_is_free(line)) {
            return line;
        }
    }
    return &book->spare;
}

plait_size_count *plait_logbook_add_sizes(plait_logbook *book, plait_collective collective)
{
    plait_size_count *sizes = calloc(PLAIT_SIZE_CLASSES, sizeof *sizes);
    atomic_store_explicit(&book->sizes[collective], sizes, memory_order_release);
    return sizes;
}

plait_peer_count *plait_logbook_add_peers(plait_logbook *book)
{
    plait_peer_count *peers = calloc((size_t)book->size, sizeof *peers);
    atomic_store_explicit(&book->peers, peers, memory_order_release);
    return peers;
}

void plait_logbook_note_pace(const plait_logbook *book, const plait_line *line, uint64_t took)
{
    if (plait_ticks_are_under(plait_max(line->away_ticks, took), PLAIT_NOTABLE_NS)) {
        return;
    }
    plait_moment now = plait_moment_now();
    plait_pace_note(book->pace, PLAIT_PEEK(book->ended) + 1,
                    plait_moment_span_ns(&now, line->away_ticks), plait_moment_span_ns(&now, took));
}

int32_t plait_line_blocked_thread(const plait_line *line, uint64_t now_ns)
{
    uint64_t waiter = atomic_load_explicit(&line->waiter, memory_order_acquire);
    if ((waiter & PLAIT_ONLY_TESTS) != 0 &&
        PLAIT_PEEK(line->tested_ns) + TESTER_MEMORY_NS < now_ns) {
        return 0;
    }
    return (int32_t)(waiter & (PLAIT_ONLY_TESTS - 1));
}
