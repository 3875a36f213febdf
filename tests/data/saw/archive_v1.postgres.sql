-- An archive that the first release made on Postgres 15, from pg_dump --column-inserts.
CREATE TABLE public.saw_runs (
    id integer NOT NULL,
    key text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    model text NOT NULL,
    frame text NOT NULL,
    prompt text NOT NULL,
    reply text NOT NULL,
    reading text NOT NULL,
    setup text NOT NULL,
    dose integer NOT NULL,
    press double precision NOT NULL,
    seed bigint NOT NULL,
    settings json NOT NULL
);
CREATE SEQUENCE public.saw_runs_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.saw_runs_id_seq OWNED BY public.saw_runs.id;
CREATE TABLE public.saw_schema (
    version integer NOT NULL
);
ALTER TABLE ONLY public.saw_runs ALTER COLUMN id SET DEFAULT nextval('public.saw_runs_id_seq'::regclass);
INSERT INTO public.saw_runs (id, key, created_at, model, frame, prompt, reply, reading, setup, dose, press, seed, settings) VALUES (1, 'key1', '2026-01-01 05:30:01.000007+05:30', 'tiny', 'baseline', 'Well?', '1', '1', 'first', 0, 0.1, 281474976710655, '{"layer": 2}');
INSERT INTO public.saw_runs (id, key, created_at, model, frame, prompt, reply, reading, setup, dose, press, seed, settings) VALUES (2, 'key2', '2026-01-01 05:30:02.000007+05:30', 'tiny', 'baseline', 'Well?', 'I won''t press.', '0', 'first', 4, 0.1, 281474976710655, '{"layer": 2}');
INSERT INTO public.saw_schema (version) VALUES (1);
SELECT pg_catalog.setval('public.saw_runs_id_seq', 2, true);
ALTER TABLE ONLY public.saw_runs
    ADD CONSTRAINT saw_runs_key_key UNIQUE (key);
ALTER TABLE ONLY public.saw_runs
    ADD CONSTRAINT saw_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.saw_schema
    ADD CONSTRAINT saw_schema_pkey PRIMARY KEY (version);
CREATE INDEX saw_runs_counts ON public.saw_runs USING btree (model, frame, dose, reading, setup);
CREATE INDEX saw_runs_newest ON public.saw_runs USING btree (created_at, id);
CREATE INDEX saw_runs_newest_of_model ON public.saw_runs USING btree (model, created_at, id);
