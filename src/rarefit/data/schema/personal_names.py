"""Classification of a column name as an identifier of a person, of an object, or of neither."""

import re
import unicodedata
from enum import IntEnum

from rarefit.data.schema.column_names import is_measurement_name, split_words


class NameEvidence(IntEnum):
    """How strongly a column name indicates a personal identifier."""

    NONE = 0
    WEAK = 1  # `account`, `subject`, `credit_card`: only if the values are codes
    MODERATE = 2  # `customer`, `phone`, `child_number`: unless a category, a flag or a count
    STRONG = 3  # `customer_id`, `ssn`, `last_name`


_PERSON_NOUN = (
    r"applicant|author|beneficiary|borrower|buyer|callee|caller|candidate|cardholder|cashier"
    r"|citizen|claimant|client|clinician|consumer|cust(?:omer)?|debtor|doctor|donor|driver"
    r"|employee|guarantor|guest|holder|household|individual|insured|learner|member|nurse|owner"
    r"|participant|passenger|patient|payee|payer|person|physician|player|policyholder|pupil"
    r"|rate[er]|receiver|recipient|resident|respondent|reviewer|rider|sender|shopper|speaker"
    r"|student|subscriber|taxpayer|teacher|tenant|user|visitor|voter|worker"
    # German, Dutch, French, Spanish, Portuguese and Italian
    r"|kunden?|patienten|mitarbeiter|mitglieds?|benutzer|nutzer|klant(?:en)?|utilisateur|abonne"
    r"|cliente|pa[cz]iente|usuario|utente|pessoa|empleado|alumno"
    r"|versicherten|kund|klienta?|musteri|assure|adherent|asegurado"
)
_ACCOUNT_NOUN = (
    r"acc(?:oun)?t|card|cif|contract|cookie|enroll?ment|loan|login|loyalty|membership|policy"
    r"|profile|subj(?:ect)?|subscription|wallet|konto|compte|cuenta|conta|conto|tarjeta"
)
# These words have other meanings too, so they count only together with `id` or the like.
_PERSON = rf"{_PERSON_NOUN}|bene|child|contact|emp|family|kd|mem|pat|persona|pt|staff|subs|usr"
_ACCOUNT = rf"{_ACCOUNT_NOUN}|acc|badge|cc|session|upi"
# The id of one of these roles denotes a team or an agency, so only the name is personal.
_ROLE = r"agent|broker|manager|mgr|rep|salesperson|supervisor"
_STRONG_SUFFIX = r"id|uid|uuid|guid|identifier|hash|token|nummer"
_WEAK_SUFFIX = r"key|no|nr|nbr|num|number|numero|ref|reference|#|code|cd|cod|last4"
_DOCUMENT = (
    r"national(?:insurance|identity)?|social(?:security|insurance)|taxpayer|passport|nhs|medicare"
    r"|medicaid|medicalrecord|drivers?licen[cs]e|drivinglicen[cs]e|identity|idcard|personal"
    r"|nhi|steuer"
)
_CONTACT = r"e?mail|(?:tele|cell|mobile)?phone|tel|mobile|cell|fax|whatsapp|telefono?|ip"

_STRONG_NAME = re.compile(
    rf"(?:{_PERSON}|{_ACCOUNT})(?:{_STRONG_SUFFIX})|(?:id|uuid)(?:{_PERSON}|{_ACCOUNT})"
    rf"|(?:{_PERSON}|{_ROLE}|first|last|full|given|middle|maiden|sur|fore|nick|screen)name"
    r"|(?:f|l|spouse|mothers?|fathers?|guardian)name|nameoncard|nextofkin|cognome|sobrenome"
    rf"|achternaam|voornaam|nazwisko|nom(?:bre|e)?completo?|name(?:of)?(?:{_PERSON_NOUN})"
    r"|nric|curp|cedula|codicefiscale|securitesociale"
    rf"|(?:{_DOCUMENT}|{_CONTACT})(?:{_STRONG_SUFFIX}|no|nr|nbr|num|number|#|addr(?:ess)?)"
    r"|tax(?:id|no|number)|ssn|mrn|iban|msisdn|imei|imsi|idfa|nino|cpf|dni|nif|bsn|pesel"
    r"|aadhaa?r|personnummer"
    r"|licen[cs]eplate|numberplate|devicefingerprint|vorname|nachname|prenom|apellidos?"
)
_MODERATE_NAME = re.compile(
    rf"(?:{_PERSON}|{_ACCOUNT})(?:{_WEAK_SUFFIX})|(?:no|nr|cod|numero|numer)(?:{_PERSON}|{_ACCOUNT})"
    r"|num(?:client|compte|abonne)|hospital(?:no|number)|rut|matricule|emergencycontact"
    r"|(?:chart|roll|insurance)(?:no|number)"
    rf"|{_PERSON_NOUN}|accountname|login|passport|pid|uid"
)
_WEAK_NAME = re.compile(rf"{_ACCOUNT_NOUN}|{_DOCUMENT}|{_CONTACT}|contact|pan|vin")
# Personal only if the values are text, and as the whole name or after `_OWNER_PATTERN`.
_TEXT_NAME = re.compile(
    r"name|nom|nome|nombre|naam|first|last|street|addr(?:ess)?(?:line)?"
    r"|adresse?|anschrift|strasse|direccion|endereco|indirizzo"
)
# Scripts that `split_words` does not split: Chinese, Japanese, Korean and Russian.
_NON_LATIN_NAME = re.compile(
    r"(?:客户|客戶|用户|会员|患者|顧客|会員|고객|회원|환자)[ _]?(?:编号|編號|号|番号|번호|id)"
    r"|姓名|氏名|성명|身份证号?码?|手机号码?|電話番号|전화번호|фио|фамилия|снилс"
    r"|(?:id|номер|код)[ _](?:клиента|пациента|пользователя)"
)
_OWNER_PATTERN = re.compile(
    rf"{_PERSON}|{_ACCOUNT}|home|billing|shipping|delivery|mailing|street|postal|residential"
)
# fmt: off
# Entities that are not people.
_NON_PERSON_WORDS = frozenset({
    "agency", "airport", "animal", "article", "asset", "atm", "bank", "bearing", "branch", "brand",
    "building", "campaign", "carrier", "category", "city", "clinic", "company", "component",
    "course", "depot", "device", "disk", "drive", "engine", "equipment", "facility", "firm",
    "hospital", "host", "hotel", "item", "line", "location", "machine", "merchant", "meter",
    "model", "outlet", "part", "plant", "product", "pump", "route", "school", "seller", "sensor",
    "serial", "server", "ship", "shop", "site", "sku", "station", "store", "supplier", "terminal",
    "turbine", "unit", "vehicle", "vendor", "vessel", "warehouse",
    "artikel", "barcode", "comercio", "ean", "employer", "filiale", "gtin", "handler", "isbn",
    "producto", "produit", "produkt", "restaurant", "tienda", "upc",
})
# A `line` or a `serial` numbers the rows as often as it names a thing.
_THING_WORDS = (_NON_PERSON_WORDS - {"line", "serial"}) | {
    "acquirer", "agent", "bin", "broker", "dealer", "iin", "issuer", "manufacturer", "provider",
}
# Words that qualify an identifier without changing what it identifies.
_QUALIFIERS = frozenset({
    "anon", "anonymized", "de", "del", "dest", "destination", "do", "dst", "du", "external",
    "from", "global", "hashed", "internal", "masked", "orig", "origin", "primary", "src", "to",
    "unique",
})
# Words that make a column a count, a flag or an amount: `days_as_customer`, `has_phone`.
_QUANTIFIERS = frozenset({
    "age", "amount", "amt", "as", "avg", "balance", "count", "days", "has", "in", "is", "max",
    "mean", "min", "months", "n", "new", "of", "on", "per", "same", "since", "sum", "total", "with",
    "years",
})
# Amounts that `is_measurement_name` does not cover.
_AMOUNT_WORDS = frozenset({
    "assets", "betrag", "budget", "cap", "deposit", "exposure", "frequency", "gdp", "importe",
    "importo", "montant", "monto", "principal", "saldo", "solde", "timestamp", "umsatz", "valor",
})
# fmt: on


def classify_name(name: str, *, is_text: bool) -> NameEvidence:
    """Return the evidence in `name` of a personal identifier. `is_text` is false for numbers."""
    if _NON_LATIN_NAME.fullmatch(name.strip().lower()):
        return NameEvidence.STRONG
    words = [word for word in _split_unaccented_words(name) if word not in _QUALIFIERS]
    if len(words) > 2 and words[-2] == "id" and words[-1] in ("hash", "new", "old", "x", "y"):
        words.pop()  # `user_id_x`, as a join renames it
    if words[:1] == ["bank"] and len(words) > 1 and re.fullmatch(_ACCOUNT, words[1]):
        del words[0]  # `bank_account` is a person's, unlike `merchant_account`
    if re.fullmatch(rf"(?:{_PERSON_NOUN})id", "".join(words[-2:])):
        words = words[-2:]  # `hospital_patient_id` identifies the patient
    if len(words) > 1 and words[-1] in ("1", "2", "3") and not re.fullmatch(_ACCOUNT, words[-2]):
        words.pop()  # `phone_2`, but not the anonymized attribute `card2`
    if words == ["cell", "id"]:
        return NameEvidence.NONE  # a radio cell, not a phone
    for start in range(len(words)):
        prefix, suffix = words[:start], "".join(words[start:])
        if not (_NON_PERSON_WORDS.isdisjoint(prefix) and _QUANTIFIERS.isdisjoint(prefix)):
            break
        if _STRONG_NAME.fullmatch(suffix):
            return NameEvidence.STRONG
        has_owner_prefix = is_text and all(map(_OWNER_PATTERN.fullmatch, prefix))
        if _MODERATE_NAME.fullmatch(suffix) or (has_owner_prefix and _TEXT_NAME.fullmatch(suffix)):
            return NameEvidence.MODERATE
        if _WEAK_NAME.fullmatch(suffix):
            return NameEvidence.WEAK
    return NameEvidence.NONE


def _split_unaccented_words(name: str) -> list[str]:
    """Return the words of `name` without diacritics, with `N°` as `no`."""
    decomposed = unicodedata.normalize("NFKD", name.replace("°", "o").replace("ß", "ss"))
    return split_words("".join(char for char in decomposed if not unicodedata.combining(char)))


def is_amount_name(name: str) -> bool:
    """Return True for `income`, `Umsatz` or `saldo_cuenta`."""
    return is_measurement_name(name) or not _AMOUNT_WORDS.isdisjoint(_split_unaccented_words(name))


def has_number_affix(name: str) -> bool:
    """Return True for `N° client`, `cod_cliente` or `CLIENTNUM`."""
    return bool(
        re.search(r"^(?:no|nr|cod|num)|(?:nr|num)$", "".join(_split_unaccented_words(name)))
    )


def is_bare_entity_name(name: str) -> bool:
    """Return True for `customer` or `card`; False for `credit_card`, which may be an amount."""
    return bool(
        re.fullmatch(rf"{_PERSON_NOUN}|acc(?:oun)?t|card|subject", "".join(split_words(name)))
    )


def is_non_person_name(name: str) -> bool:
    """Return True for `merchant`, `terminal_id` or `MACHINEID`."""
    words = _split_unaccented_words(name)
    return any(
        word in _NON_PERSON_WORDS or word.removesuffix("id") in _NON_PERSON_WORDS for word in words
    )


def is_thing_name(name: str) -> bool:
    """Return True for `merchant_id` or `store_nbr`; False for `merchant_order_id` or `line_no`."""
    words = [
        word
        for word in _split_unaccented_words(name)
        if not (word.isdigit() or re.fullmatch(f"{_STRONG_SUFFIX}|{_WEAK_SUFFIX}", word))
    ]
    noun = words[-1] if words else ""
    return not _THING_WORDS.isdisjoint((noun, noun.removesuffix("id")))


def is_institution_name(name: str) -> bool:
    """Return True for `payer_code`, which in health records is an insurer."""
    pattern = r"(?:primary|secondary)?payer(?:code|cd)"
    return bool(re.fullmatch(pattern, "".join(split_words(name))))


def is_belonging_id_name(name: str) -> bool:
    """Return True for `device_id`: the id of a thing that usually belongs to one person."""
    pattern = r"\w*(?:device|vehicle)(?:id|uid|uuid|guid|identifier|hash|no|number)"
    return bool(re.fullmatch(pattern, "".join(split_words(name))))


def is_catalog_item_name(name: str) -> bool:
    """Return True for `sku` or `product_code`; False for `product_owner_phone`."""
    pattern = r"(?:article|item|part|product|sku)(?:id|code|no|number)?"
    return bool(re.fullmatch(pattern, "".join(_split_unaccented_words(name))))


def is_personal_attribute_name(name: str) -> bool:
    """Return True for an attribute that is constant for a person: `gender`, `date_of_birth`."""
    return not {"sex", "gender", "dob", "birth", "birthdate"}.isdisjoint(split_words(name))
