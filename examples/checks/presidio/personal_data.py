"""Masks the personal data in a text, with Presidio."""

import re
from threading import Lock

import tldextract
from presidio_analyzer import AnalyzerEngine
from presidio_analyzer.nlp_engine import SpacyNlpEngine
from presidio_anonymizer import AnonymizerEngine, RecognizerResult

# Presidio knows more, such as LOCATION and DATE_TIME, which also match much that isn't personal.
KINDS = ["PERSON", "EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "US_SSN"]
LOWEST_SCORE = 0.4
# In JSON that is quoted inside other text, the letter of such an escape would join the next word.
ESCAPED_SPACE = re.compile(r"\\[nrt]")


class Masker:
    def __init__(self, model: str) -> None:
        # Presidio checks an address's domain with tldextract, which would download a list of them.
        tldextract.tldextract.TLD_EXTRACTOR = tldextract.TLDExtract(None, suffix_list_urls=())
        language = SpacyNlpEngine([{"lang_code": "en", "model_name": model}])
        self._analyzer = AnalyzerEngine(nlp_engine=language, default_score_threshold=LOWEST_SCORE)
        self._anonymizer = AnonymizerEngine()  # type: ignore[no-untyped-call]
        self._lock = Lock()
        # Patterns are compiled at their first use, which would make the first check late.
        self.mask("Write to sam@example.com.")

    def mask(self, text: str) -> str:
        """Puts the kind, such as `<PERSON>`, in the place of each finding."""
        with self._lock:
            found = self._analyzer.analyze(ESCAPED_SPACE.sub("  ", text), "en", KINDS)
        spans = [RecognizerResult(it.entity_type, it.start, it.end, it.score) for it in found]
        masked: str = self._anonymizer.anonymize(text, spans).text
        return masked
