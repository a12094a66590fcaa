// The one symbol that a plugin exports. prof calls it once.
#ifdef __GNUC__
__attribute__((visibility("default")))
#endif
const prof_plugin *prof_plugin_entry(const prof_host *host);

// Copies the first `size` bytes of an event's fields. Returns whether it has that many.
static inline int prof_read(const prof_batch *batch, const prof_event *event, void *to, size_t size) {
    if (event->length < size)
        return 0;
    memcpy(to, batch->bytes + event->offset, size);
    return 1;
}

// The field of this name, or NULL.
static inline const prof_field *prof_field_named(const prof_schema *schema, const char *name) {
    for (uint64_t index = 0; index < schema->field_count; index++)
        if (strcmp(schema->fields[index].name, name) == 0)
            return &schema->fields[index];
    return NULL;
}

#ifdef __cplusplus
}
#endif

#endif
