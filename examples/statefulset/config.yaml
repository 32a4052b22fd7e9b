# yaml-language-server: $schema=../../docs/config.schema.json
domain: example.com
resources:
  # A PersistentVolume of the class db.example.com for each partition labelled db_1, db_2 and so on.
  - name: db
    api: volume
    match: {subsystem: block, properties: {ID_PART_ENTRY_NAME: 'db_.*'}}
